from raysearch.cli.main import run

run()

"""Well-known corpora, recognised by the names of their files."""

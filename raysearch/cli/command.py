"""A command whose `--help` groups its options and gives its example, and that refuses an option given twice."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from raysearch.corpus.options import CorpusOptions

_GROUPS = {
    "What to search, and for how long": "budget trials spaces skip_spaces augment concurrency seed search_only",
    "What to score": "metric score_by min_sensitivity cv official_dev select_robust adapt_to_speaker breakdown",
    "Limits on the winner": "max_latency max_size",
    "More audio and models": "unlabelled warm_start test_corpora robustness_grid",
    "How to read the corpus": " ".join(name for name in CorpusOptions.model_fields if name != "score_by"),
    "Where to run and keep it": "name workdir storage cluster address detach",
}
_MOST_IN_ONE_LIST = 12


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Left alone, the parser keeps only the last value of an option that is given twice."""
        for option, uses in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if uses > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                ctx.fail(f"{option.opts[0]} was given {uses} times, and takes one value.")
        return list(super().parse_args(ctx, args))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        shown = [(each, record) for each in self.get_params(ctx) if (record := each.get_help_record(ctx))]
        options = {each.name: record for each, record in shown if isinstance(each, TyperOption)}
        sections = {"Arguments": [record for each, record in shown if not isinstance(each, TyperOption)]}
        for title, names in _GROUPS.items() if len(options) > _MOST_IN_ONE_LIST else ():
            sections[title] = [options.pop(name) for name in names.split() if name in options]
        for title, records in (sections | {"Options": list(options.values())}).items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        if self.epilog:
            with formatter.section("Example"):
                formatter.write(f"  {self.epilog}\n")  # Unwrapped, so that it can be pasted.

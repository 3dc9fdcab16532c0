"""The corpus of a stored sweep, read again."""

from contextlib import suppress

from raysearch.corpus.corpus import Corpus
from raysearch.corpus.heard import Heard
from raysearch.corpus.probe import Prober, on_threads
from raysearch.corpus.read import read_corpus
from raysearch.errors import RaysearchError
from raysearch.sweeps.request import SweepRequest
from raysearch.sweeps.store import Store

_SCATTERED = "This sweep's splits, made by an earlier release, ignore recordings. For honest scores, start a new one."


def read_for_sweep(request: SweepRequest, store: Store, notes: list[str], prober: Prober = on_threads) -> Corpus:
    """If the sweep was begun with the splits of format 1, it keeps them."""
    corpus = read_corpus(request.data, request.corpus, request.seed, store.cache, prober=prober)
    if store.has_begun and corpus.fingerprint != (stored := store.settings().record.fingerprint):
        earlier = read_corpus(request.data, request.corpus, request.seed, store.cache, strict=False, is_format_1=True)
        if earlier.fingerprint == stored:
            notes.append(_SCATTERED)
            return earlier
    return corpus


def heard_by_sweep(store: Store) -> Heard | None:
    """For bundles that are too old to know it themselves. None if the corpus has moved or changed."""
    settings = store.settings()
    with suppress(RaysearchError):
        corpus = read_for_sweep(settings.request, store, [])
        if corpus.fingerprint == settings.record.fingerprint:
            tested = [clip for clip in corpus.clips if clip.split == "test" and settings.request.cv is None]
            learnt = [clip for clip in corpus.clips if clip.split != "test" or settings.request.cv is not None]
            return Heard.of(learnt, tested)
    return None

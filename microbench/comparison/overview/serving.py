"""The line of the opening table that `predict` fills: one deployment, the same on every card."""

from collections.abc import Sequence

from microbench.comparison.overview import lead
from microbench.comparison.overview.model import Figure, Line
from microbench.comparison.pairing import LEVEL
from microbench.core.errors import UsageError
from microbench.prediction.card import read_rate, tensor_rate
from microbench.prediction.deployments import Deployment
from microbench.prediction.fitted import fitted
from microbench.prediction.request import USUAL_TOKENS, Request
from microbench.results.source import Source

MODEL, MODEL_TITLE, DTYPE = "llama-3.1-70b", "Llama 70B", "fp8"
USERS = 8  # They fit on a card of 80 GB.
NEEDS = f"A source with no memory rate or {DTYPE} GEMM rate of its own has no prediction."


def line(sources: Sequence[Source]) -> Line:
    request = Request.of(MODEL, DTYPE, tp=1, users=USERS)
    made = Line(
        title=f"{MODEL_TITLE} in {DTYPE}, 1 GPU",
        topic="predicted tokens/s",
        suite="",
        unit="tokens/s",
        better="higher",
        notes=[
            f"{USERS} users, {USUAL_TOKENS:,} tokens in and out: "
            f"microbench predict --model {MODEL} --dtype {DTYPE} --tp 1 --users {USERS}"
        ],
        figures=[_figure(request, source) for source in sources],
    )
    if None in made.figures:
        made.notes = [f"{NEEDS} {made.notes[0]}"]
    lead.decide(made, max(LEVEL, 1 + fitted().dense.median))
    return made


def _figure(request: Request, source: Source) -> Figure | None:
    try:
        deployment = Deployment(request, source, source.name, None)
    except UsageError:  # Too little is known of the card.
        return None
    if not deployment.fits:
        gpus = deployment.least_gpus
        notes = [f"It needs {gpus} of these GPUs."] if gpus else []
        return Figure(value=None, kind="predicted", answer="does not fit", notes=notes)
    (load,) = deployment.loads
    if load.served is None or _borrows_rates(deployment):
        return None
    notes = [f"Only {load.running} of the users fit at once."] if load.running < USERS else []
    if deployment.expanded:
        notes.append(f"The card has no {DTYPE}, so the weights are expanded.")
    return Figure(value=load.served.tokens_per_s, kind="predicted", notes=notes)


def _borrows_rates(deployment: Deployment) -> bool:
    """A prediction fills a partial run's gaps from other cards, and is then not of this one."""
    own, *others = deployment.card.known
    lent = not tensor_rate(own, DTYPE) and any(tensor_rate(each, DTYPE) for each in others)
    return lent or not read_rate(own)

"""What `microbench run --model` measures: a model's operators, at a few batches."""

from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from microbench.core.arch import Arch, Feature
from microbench.core.errors import UsageError
from microbench.core.records import Axes, Config
from microbench.prediction import formats, step
from microbench.prediction.formats import FORMATS, PLAIN
from microbench.prediction.model import Model
from microbench.prediction.request import Request
from microbench.prediction.step import Batch, Operator
from microbench.prediction.work import Product, Work

CACHED_TOKENS = 2048  # That each user attends to in a decode step.
# Beyond these, only Hopper's kernel for NVFP4 weights is one that an engine would be content with.
FEW_TOKENS = 64
STEPS = {
    **{f"decode {n}": Batch(n, 0, CACHED_TOKENS - 1, 1) for n in (1, 8, 32, 128)},
    **{f"prefill {n}": Batch(0, 1, n, 1) for n in (1024, 8192)},
}


class ModelRun(Struct, frozen=True):
    """One GPU's share of a model."""

    model: Model
    tp: int
    kv_dtype: str

    @classmethod
    def of(
        cls, model: str | Path | None, dtype: str | None, kv_dtype: str | None, tp: object
    ) -> "ModelRun | None":
        """From a run's options. It is None if they name no model."""
        if model is None:
            if dtype or kv_dtype or tp is not None:
                raise UsageError(
                    "--tp, --dtype and --kv-dtype go with --model. "
                    "To choose a probe's dtype, write --set dtype=fp8."
                )
            return None
        request = Request.of(model, dtype, kv_dtype, tp)
        return cls(request.model, request.tp or 1, request.kv_dtype)

    @classmethod
    def stored_in(cls, config: Config) -> "ModelRun | None":
        if not config.model_run:
            return None
        try:
            found = msgspec.convert(config.model_run, cls)
            found.model.require_split(found.tp)
            found.model.weight_bytes(found.tp)
            found.model.cache_bytes(found.tp, found.kv_dtype, 1)
        except (msgspec.ValidationError, KeyError, UsageError) as error:
            raise UsageError(f"The model that this run describes is damaged: {error}") from None
        return structs.replace(found, model=structs.replace(found.model, name=config.name))

    def to_store(self) -> dict[str, object]:
        """With none of a user's text. The model's name is kept as that of the run's config."""
        model = structs.replace(self.model, name="", notes=())
        return dict(msgspec.json.decode(msgspec.json.encode(structs.replace(self, model=model))))

    @property
    def options(self) -> list[str]:
        """Those that ask for this run."""
        words = ["--model", self.model.name]
        if self.model.dtype in formats.WEIGHT_DTYPES:
            words += ["--dtype", self.model.dtype]
        return [*words, "--kv-dtype", self.kv_dtype, "--tp", str(self.tp)]

    def operators(self) -> Iterator[tuple[str, Operator]]:
        """Each with the name of its step."""
        for name, batch in STEPS.items():
            for each in step.operators(self.model, self.tp, self.kv_dtype, batch):
                yield name, each

    def roofs(self, arch: Arch) -> Iterator[Axes]:
        """The large products that let a prediction rest on this run alone."""
        held = {matrix.format for matrix in self.model.matrices(self.tp)}
        for dtype in sorted({PLAIN, *(formats.product(each, arch) for each in held)}):
            yield {"dtype": dtype}
        yield {"dtype": PLAIN, "mode": "sustained"}


def stand_ins(work: Work, arch: Arch) -> list[Work]:
    """The work, and then the same in the nearest formats that probes have, the nearest first."""
    nearest = [work.format]
    if isinstance(work, Product):
        expanded = formats.is_expanded(work.format, arch)
        nearest = [] if expanded else nearest
        is_tuned = not expanded or arch.has(Feature.WGMMA) or work.tokens <= FEW_TOKENS
        if FORMATS[work.format].bytes < 1 and is_tuned:
            nearest.append("nvfp4_bf16" if expanded else "nvfp4")
    return [structs.replace(work, format=each) for each in dict.fromkeys([*nearest, PLAIN])]

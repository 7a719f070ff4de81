"""The shape of the samples that the API takes."""

from typing import Annotated, NotRequired

from pydantic import AfterValidator, AwareDatetime, Field, StringConstraints, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from monitor.documents.schema import NO_NUL, ShortName, strict_keys
from monitor.documents.validation import YEARS
from monitor.lib.refusals import Refusal

MAX_SAMPLES = 10_000
MAX_BYTES = 10_000_000


def _plausible(moment: AwareDatetime) -> AwareDatetime:
    if moment.year not in YEARS:
        raise ValueError(f"should lie between the years {YEARS[0]} and {YEARS[-1]}")
    return moment


@strict_keys
class SampleDocument(TypedDict):
    source: ShortName
    series: ShortName
    unit: NotRequired[Annotated[str, StringConstraints(max_length=30, pattern=NO_NUL)]]
    at: NotRequired[Annotated[AwareDatetime, AfterValidator(_plausible)]]
    value: Annotated[float, Field(ge=-1e30, le=1e30)]


Samples = Annotated[list[SampleDocument], Field(max_length=MAX_SAMPLES, fail_fast=True)]
SAMPLES: TypeAdapter[list[SampleDocument]] = TypeAdapter(Samples)


def read_samples(body: bytes) -> list[SampleDocument]:
    if len(body) > MAX_BYTES:
        raise Refusal(
            f"a request may hold {MAX_SAMPLES:,} samples in {MAX_BYTES // 10**6} MB, and this one is larger"
        )
    try:
        return SAMPLES.validate_json(body)
    except ValidationError as error:
        problem = error.errors()[0]
        place = [f"sample {part + 1}" if isinstance(part, int) else part for part in problem["loc"]]
        raise Refusal(f"{', '.join(place) or 'the list of samples'}: {problem['msg']}") from None

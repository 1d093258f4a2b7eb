"""What a report of a CUDA bug says that lets a machine with no GPU judge it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from tvmrepro.importing.evidence import Passage, Role
from tvmrepro.verdict.launches import QUOTED_SIZES
from tvmrepro.verdict.signature import Signature

_IN_A_BUILD = re.compile(
    r"tvm/(?:relax/vm_build|driver/build_module|tirx?/build)\.py"
    r"|\b(?:relax\.build|tvm\.build|tvm\.compile)\W*(?:crashes|fails|raises|throws)\b"
)
_LATER = re.compile(r"CUDALaunch|CUDA_ERROR|(?i:\b(?:at|during) (?:run ?time|execution))")


def for_no_card(
    signatures: Sequence[Signature], told: Iterable[Passage], script: str
) -> tuple[Signature, ...]:
    """With the sizes of a refused launch, or with the word that it is the build that fails."""
    if "cuda" not in script.lower():
        return tuple(signatures)
    text = "\n".join(each.text for each in told if each.role in (Role.SEEN, Role.OTHER))
    sizes, of_a_build = (
        QUOTED_SIZES.search(text),
        _IN_A_BUILD.search(text) and not _LATER.search(text),
    )

    def completed(signature: Signature) -> Signature:
        wording = signature.wording or ""
        if sizes and "CUDALaunch" in wording and not QUOTED_SIZES.search(wording):
            return replace(signature, wording=f"{wording}\n{sizes[0]}")
        is_failure = signature.kind != "wrong-result"
        return replace(signature, stage="compile") if of_a_build and is_failure else signature

    return tuple(map(completed, signatures))

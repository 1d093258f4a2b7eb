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
    r"(?! to (?!build|compile|lower|schedule))"
)
_LATER = re.compile(
    r"CUDALaunch|CUDA_ERROR|cudaError|illegal memory access|misaligned address"
    r"|tvm/runtime/\w*vm\.py|(?i:\b(?:at|during) (?:run ?time|execution))"
)
_REFUSED_KERNEL = re.compile(
    r"(?:(?:tvm_kernels|my_kernel)\.cu|default_program)\(\d+\): error(?: #[\w-]+)?: *([^`\n]+)"
    r"|ptxas[^\n]{0,200}? error *: *(?:Entry function '\w+' )?([^`(\n]+)"
)
# TVM's message opens with the kernel's whole source, or with words that vary by compiler.
_OF_THE_COMPILER = re.compile(
    r'#|extern "C"|(?i:(?:NVRTC )?compilation (?:error|failed))|\S+\(\d+\): error|ptxas'
)


def for_no_card(
    signatures: Sequence[Signature], told: Iterable[Passage], script: str
) -> tuple[Signature, ...]:
    """With the compiler's error, a refused launch's sizes, or the word that the build fails."""
    if "cuda" not in script.lower():
        return tuple(signatures)
    text = "\n".join(each.text for each in told if each.role in (Role.SEEN, Role.OTHER))
    others = [each for each in signatures if not _is_the_compilers(each)]
    refused = _REFUSED_KERNEL.search(text)
    if refused and (len(others) < len(signatures) or not signatures):
        said = (refused[1] or refused[2]).strip()[:200]
        return (Signature(message=said, stage="compile"), *others)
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


def _is_the_compilers(signature: Signature) -> bool:
    unworded = signature.kind == "exception" and not signature.spells_message
    raised_there = any("compile_cuda" in each for each in signature.stack)
    return unworded or raised_there or bool(_OF_THE_COMPILER.match(signature.wording or ""))

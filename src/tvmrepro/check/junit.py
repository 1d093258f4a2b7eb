"""JUnit XML, in which news is a failure."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from tvmrepro.check.news import Checked, Checkup, Status
from tvmrepro.execute.privacy import redactor_for_runs

# XML 1.0 has no way at all to write these, and ElementTree does not check.
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# As pytest writes an expected failure.
_SKIPPED = (Status.SKIPPED, Status.STILL_FAILING, Status.UNCONFIRMED)


def junit_xml(checkup: Checkup) -> bytes:
    results = checkup.results
    totals = {
        "tests": str(len(results)),
        "failures": str(len(checkup.news)),
        "errors": str(len(checkup.errors)),
        "time": f"{sum(each.run.seconds for each in results):.3f}",
    }
    skipped = sum(each.status in _SKIPPED for each in results)
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals, name="tvmrepro", skipped=str(skipped))
    suite.extend([_case(each) for each in results])
    ElementTree.indent(root)
    text = _ILLEGAL.sub(lambda char: ascii(char[0])[1:-1], ElementTree.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n'.encode()


def _case(checked: Checked) -> ElementTree.Element:
    run, status = checked.run, checked.status
    case = ElementTree.Element(
        "testcase",
        name=run.recipe,
        classname=f"tvm {run.tvm.label} on {run.device}",
        time=f"{run.seconds:.3f}",
    )
    message = f"{checked.words} ({checked.expected.basis}): {run.reason}"
    if status in _SKIPPED:
        why = run.reason if status is Status.SKIPPED else message
        ElementTree.SubElement(case, "skipped", message=why)
    elif status is Status.ERROR:
        ElementTree.SubElement(case, "error", message=run.reason, type=status.value)
    elif status.is_news:
        failure = ElementTree.SubElement(case, "failure", message=message, type=status.value)
        failure.text = f"{message}\n{checked.recipe.header.link}".strip()
    if checked.log:
        ElementTree.SubElement(case, "system-out").text = checked.log
    redact = redactor_for_runs([run]).text
    for element in case.iter():
        element.text = element.text and redact(element.text)
        element.attrib = {name: redact(value) for name, value in element.attrib.items()}
    return case

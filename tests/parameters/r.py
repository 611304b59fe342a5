"""R with glmnet, as a fixture that evaluates expressions in one session."""

import json
import shutil
import subprocess

import numpy as np
import pytest

_SERVER = """
suppressMessages(library(glmnet))
glmnet.control(fdev = 0, devmax = 1)
requests <- file("stdin", "r")
while (length(line <- readLines(requests, 1))) {
    job <- jsonlite::fromJSON(line)
    value <- suppressWarnings(eval(parse(text = job$code), job$values))
    cat(jsonlite::toJSON(value, digits = NA, dataframe = "columns", na = "null"), "\\n")
    flush(stdout())
}
"""


@pytest.fixture(scope="module")
def r():
    """`r(code, **values)` is the code's value, through JSON. Skips the test where R or its packages are missing."""
    check = ["Rscript", "-e", "find.package(c('glmnet', 'jsonlite'))"]
    if not shutil.which("Rscript") or subprocess.run(check, capture_output=True).returncode:
        pytest.skip("needs R with glmnet and jsonlite")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["Rscript", "-e", _SERVER], **pipes) as session:

        def evaluate(code, **values):
            values = {name: np.asarray(value).tolist() for name, value in values.items()}
            print(json.dumps({"code": code, "values": values}), file=session.stdin, flush=True)
            reply = session.stdout.readline()
            assert reply, "R stopped; its error is in the captured stderr"
            return json.loads(reply)

        yield evaluate

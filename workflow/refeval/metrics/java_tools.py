"""pycocoevalcap's two Java programs, run without its wrappers.

The wrappers write into site-packages, let a stray line break shift every later caption, and wait
for ever on a JVM that has died. Here each program gets clean lines and a time limit, and must give
back as many lines as it was given.
"""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from pycocoevalcap.meteor import meteor
from pycocoevalcap.tokenizer import ptbtokenizer

from refeval.core.errors import UserError
from refeval.metrics import JAVA_ADVICE

_TOKENIZER_JAR = Path(ptbtokenizer.__file__).with_name(ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR)
_METEOR_JAR = Path(meteor.__file__).with_name(meteor.METEOR_JAR)
_SECONDS_TO_START = 300
_SECONDS_A_LINE = 0.2


def _through_java(name: str, arguments: Sequence[str], lines: Sequence[str]) -> list[str]:
    command = ["java", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US", *arguments]
    given = "".join(line + "\n" for line in lines).encode(errors="replace")
    limit = _SECONDS_TO_START + _SECONDS_A_LINE * len(lines)
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=limit, check=False)
    except FileNotFoundError:
        raise UserError(JAVA_ADVICE) from None
    except subprocess.TimeoutExpired:
        raise UserError(f"{name} did not finish in {limit:.0f} s, and was stopped. Run again.") from None
    output = done.stdout.decode("utf-8", "replace").split("\n")[:-1]
    if done.returncode or len(output) != len(lines):
        cause = " ".join((done.stderr or done.stdout).decode("utf-8", "replace").split())[:300]
        raise UserError(
            f"{name} gave {len(output):,} lines for {len(lines):,} (exit status {done.returncode}: {cause}). "
            "It needs a working Java and 2 GB of memory."
        )
    return output


def tokenize(texts: Sequence[str]) -> list[str]:
    """Lower-case tokens without punctuation, as in COCO's caption evaluation."""
    one_line_each = [" ".join(text.replace("\0", " ").split()) for text in texts]
    arguments = [
        "-cp",
        str(_TOKENIZER_JAR),
        "edu.stanford.nlp.process.PTBTokenizer",
        "-preserveLines",
        "-lowerCase",
    ]
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in ptbtokenizer.PUNCTUATIONS)
        for line in _through_java("The tokenizer", arguments, one_line_each)
    ]


def meteor_statistics(captions: Sequence[str], references: Sequence[Sequence[str]]) -> list[list[float]]:
    """METEOR's counts for each tokenized caption against its best reference."""
    lines = [
        " ||| ".join(["SCORE", *(text.replace("|||", "") for text in (*texts, caption))])
        for caption, texts in zip(captions, references, strict=True)
    ]
    arguments = ["-Xmx2G", "-jar", str(_METEOR_JAR), "-", "-", "-stdio", "-l", "en", "-norm"]
    return [[float(count) for count in line.split()] for line in _through_java("METEOR", arguments, lines)]

"""One text or table in the forms that editors, spreadsheets and scripts save it in."""

import codecs
import json

from support.own_files import as_lines, as_table

ANY_TEXT = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 without a mark": lambda text: text.encode("utf-16-le"),
    "utf-16-be without a mark": lambda text: text.encode("utf-16-be"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no last line break": lambda text: text.rstrip().encode(),
    "empty lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "comment": lambda text: f"# made on Monday\n{text}".encode(),
    "markdown fence": lambda text: f"```text\n{text}```\n\n".encode(),
}


def _numbers(rows, spell):
    return [{k: spell(v) if isinstance(v, int | float) else v for k, v in row.items()} for row in rows]


def _keys(rows, spell):
    return [{spell(key): value for key, value in row.items()} for row in rows]


def _german(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


ROWS = {
    **{f"csv, {name}": lambda rows, save=save: save(as_table(rows)) for name, save in ANY_TEXT.items()},
    **{f"lines, {name}": lambda rows, save=save: save(as_lines(rows)) for name, save in ANY_TEXT.items()},
    "tabs": lambda rows: as_table(rows, delimiter="\t"),
    "excel's unicode text": lambda rows: (
        as_table(rows, delimiter="\t").replace("\n", "\r\n").encode("utf-16")
    ),
    "semicolons, decimal commas": lambda rows: as_table(_numbers(rows, _german), delimiter=";"),
    "quoted decimal commas": lambda rows: as_table(_numbers(rows, _german)),
    "thousands": lambda rows: as_table(_numbers(rows, "{:,}".format)),
    "whole numbers with a point": lambda rows: as_table(_numbers(rows, float)),
    "full-width digits": lambda rows: as_table(
        _numbers(rows, lambda number: "".join(chr(ord(sign) + 0xFEE0) for sign in str(number)))
    ),
    "sep line": lambda rows: "sep=;\n" + as_table(rows, delimiter=";"),
    "title": lambda rows: "[Draft] Cups, by image\n,,,\n" + as_table(rows),
    "empty rows and columns": lambda rows: as_table(rows).replace("\n", ",,\n,,,\n"),
    "pandas index": lambda rows: as_table([{"": number, **row} for number, row in enumerate(rows)]),
    "header case": lambda rows: as_table(_keys(rows, lambda key: f" {key.upper()} ")),
    "joined tables": lambda rows: b"".join(as_table([row]).encode("utf-8-sig") for row in rows),
    "key case": lambda rows: as_lines(_keys(rows, str.title)),
    "numbers as strings": lambda rows: as_lines(_numbers(rows, str)),
    "json list": json.dumps,
    "indented json list": lambda rows: json.dumps(rows, indent=2),
    "wrapped list": lambda rows: json.dumps({"version": 2, "data": rows}),
    "wrapped list, a row a line": lambda rows: '{"data": [' + ",\n".join(map(json.dumps, rows)) + "]}",
}

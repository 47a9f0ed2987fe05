"""A Parquet or Arrow file that opens, but whose content cannot be read, is refused by name."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from refeval.benchmarks.custom.columns import stored_rows
from refeval.core.errors import UserError


def write(path, table):
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    else:
        with pa.ipc.new_stream(str(path), table.schema) as writer:
            writer.write_table(table)


def with_features(text):
    return pa.table({"expression": ["the cat"]}).replace_schema_metadata({"huggingface": text})


DAMAGED = {
    "text": pa.table({"expression": pa.array([b"the \xff cat"]).view(pa.string())}),
    "date": pa.table({"taken": pa.array([2**62], pa.timestamp("ms"))}),
    "cut-features": with_features('{"info": {"feat'),
    "odd-features": with_features('{"info": 3}'),
}


@pytest.mark.parametrize("name", ["rows.parquet", "rows.arrow"])
@pytest.mark.parametrize("damage", DAMAGED)
def test_unreadable_content_is_refused_by_name(tmp_path, name, damage):
    write(tmp_path / name, DAMAGED[damage])
    with pytest.raises(UserError, match=name):
        list(stored_rows(tmp_path / name, (), ()))

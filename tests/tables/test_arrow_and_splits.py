import shutil
from pathlib import Path

import pyarrow as pa
import pytest
from pyarrow import feather

from evh.captures import capture
from evh.importers import Record
from evh.project import Refused
from evh.tables import find_tables, read_rows, table_format

WRITTEN_BY_DATASETS = Path(__file__).parent.parent / "fixtures" / "other-tools"
FOLDERS = [WRITTEN_BY_DATASETS / "saved-dataset", WRITTEN_BY_DATASETS / "hub-dataset"]


def test_a_feather_file_reads_as_its_rows(tmp_path):
    rows = [{"n": n, "turns": [{"text": "é"}] * (n % 3)} for n in range(2500)]
    feather.write_feather(pa.Table.from_pylist(rows), tmp_path / "t.feather", chunksize=2000)
    assert list(read_rows(tmp_path / "t.feather")) == list(enumerate(rows, 1))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_classes_have_their_names_at_any_depth_and_a_hidden_label_is_none(project, folder):
    made = capture(query={"path": folder, "body": "text", "rows": "test"})
    fields = [record.fields for batch in made.batches("records", Record) for record in batch]
    assert [each["label"] for each in fields] == ["pos", "neg", None]
    assert (fields[0]["tags"], fields[0]["inner"]) == (["x", "y"], {"kind": "q"})


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_folder_of_several_splits_asks_which(evh, folder):
    said = evh("capture", "--query", f"path={folder}", "body=text", code=2).err
    assert "several splits: test, train" in " ".join(said.split())


def test_the_files_that_map_leaves_in_a_saved_dataset_are_not_its_rows(tmp_path):
    folder = shutil.copytree(FOLDERS[0] / "train", tmp_path / "train")
    shutil.copy(folder / "data-00000-of-00001.arrow", folder / "cache-0a1b2c.arrow")
    assert [Path(each).name for each in find_tables(folder, table_format(folder))] == ["data-00000-of-00001.arrow"]


@pytest.mark.parametrize(
    ("names", "chosen", "found"),
    [
        (["train.csv", "test.csv"], "test", ["test.csv"]),
        (["imdb_train.csv", "imdb_test.csv"], "test", ["imdb_test.csv"]),
        (["data/train/0.csv", "data/test/0.csv", "data/test/1.csv"], "test", ["data/test/0.csv", "data/test/1.csv"]),
        (["a/test.csv", "a/train.csv", "b/test.csv"], "b/test", ["b/test.csv"]),
    ],
)
def test_splits_are_never_merged_however_the_folder_is_laid_out(tmp_path, names, chosen, found):
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("q\n1\n")
    with pytest.raises(Refused, match="several splits"):
        find_tables(tmp_path, "csv")
    assert list(find_tables(tmp_path, "csv", chosen)) == [str(tmp_path / name) for name in found]


def test_words_that_only_hold_a_splits_name_do_not_make_one(tmp_path):
    for name in ("latest.csv", "constraints.csv", "devices.csv"):
        (tmp_path / name).write_text("q\n1\n")
    assert len(find_tables(tmp_path, "csv")) == 3

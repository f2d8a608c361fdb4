"""Files, folders and frames as people save them, and as they get damaged."""

import bz2
import gzip
import json
import lzma
import zipfile
from datetime import datetime

import numpy as np
import pytest

import offeval as oe
from offeval.data import limits

CLEAN = """episode,step,obs_0,obs_1,action,reward,terminated
7,0,0.5,1200.25,left,1.5,false
7,1,-1.25,2.5,right,2,true
8,0,0.75,3.5,right,0.125,true
"""
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [line.split(",") for line in CLEAN.splitlines()]


def assert_clean(data):
    assert data.observations.tolist() == [[0.5, 1200.25], [-1.25, 2.5], [0.75, 3.5]]
    assert data.actions.tolist() == ["left", "right", "right"]
    assert data.rewards.tolist() == [1.5, 2, 0.125]
    assert data.terminated.tolist() == [False, True, True]


@pytest.fixture
def save(tmp_path):
    def save(content, name="log.csv"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


AS_SAVED = {
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "European thousands": EUROPEAN.replace("1200", "1.200"),
    "quoted decimal commas": "\n".join(",".join(f'"{cell.replace(".", ",")}"' for cell in row) for row in ROWS),
    "capitals": CLEAN.replace(CLEAN.split()[0], CLEAN.split()[0].upper()),
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,,,\n  \n"),
    "title": "Trial 3, ward B,,,,,\nExported today\n\n" + CLEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "padding": CLEAN.replace(",", " , "),
    "padded quotes": CLEAN.replace("left", ' "left"'),
    "trailing separators": CLEAN.replace("e\n", "e,\n"),
    "repeated header": CLEAN.replace("8,0", CLEAN.split()[0] + "\n8,0"),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "N"),
    "minus sign": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(save, form):
    assert_clean(oe.load(save(AS_SAVED[form])))


def test_a_number_with_two_readings_asks_for_the_decimal_mark(save):
    path = save("action;reward\n0;1,250\n1;2\n")
    with pytest.raises(oe.DataError, match=r"row 2, column reward: '1,250' can be read in two ways.*--decimal"):
        oe.load(path, one_step=True)
    assert oe.load(path, one_step=True, decimal=",").rewards.tolist() == [1.25, 2]
    assert oe.load(path, one_step=True, decimal=".").rewards.tolist() == [1250, 2]


def test_mixed_decimal_marks_are_refused(save):
    with pytest.raises(oe.DataError, match="row 3, column reward: '1,5' has a decimal comma"):
        oe.load(save("action;reward\n0;2.5\n1;1,5\n"), one_step=True)


def timed(*times):
    rows = [f'1,"{time}",{place},0,1' for place, time in enumerate(times)]
    return "\n".join(["episode,timestamp,obs,action,reward", *rows[::-1]])


@pytest.mark.parametrize(
    "times",
    [
        ("2024-01-31T23:00:00+02:00", "2024-01-31T22:00:00Z", "2024-02-01"),
        ("31/01/2024 09:00", "01/02/2024 08:00", "1/2/2024 10:00"),
        ("1/31/24 9:00 AM", "1/31/24 1:00 PM", "2/1/24 8:00 AM"),
        ("31.12.2023", "01.01.2024", "02.01.2024"),
        ("01/02/2024", "01/03/2024", "01/04/2024"),
        ("31-Jan-2024", "1 February 2024", "Feb 2, 2024"),
        ("9:59:00", "10:00:00", "10:00:00.5"),
        ("9.5", "10", "1706745600.25"),
    ],
)
def test_timestamps_order_the_rows(save, times):
    assert oe.load(save(timed(*times))).observations.tolist() == [0, 1]


def test_dates_with_two_orders_ask_for_their_form(save):
    path = save(timed("02/01/2024", "01/02/2024"))
    with pytest.raises(oe.DataError, match=r"day/month.*--date-format"):
        oe.load(path)
    assert oe.load(path, date_format="%d/%m/%Y").observations.tolist() == [0]
    assert oe.load(path, date_format="%m/%d/%Y").observations.tolist() == [1]
    with pytest.raises(oe.DataError, match="row 2, column timestamp: 'soon' is no date"):
        oe.load(save(timed("2024-01-01", "soon")))


def test_errors_count_lines_as_an_editor_does(save):
    text = 'A title\n\nepisode,obs,action,reward,note\n0,0,0,1,"two\nlines"\n\n0,1,0,1,\n0,2,0,oops,\n'
    with pytest.raises(oe.DataError, match="row 8, column reward: 'oops'"):
        oe.load(save(text))
    lines = ["", '{"action": 0, "reward": 1}', "", '{"action": 0, "reward": "oops"}', '{"action": 0, "reward": 1}']
    with pytest.raises(oe.DataError, match="row 4, column reward: 'oops'"):
        oe.load(save("\n".join(lines), "log.jsonl"), one_step=True)


def test_other_encodings_are_named_not_guessed(save):
    path = save(CLEAN.encode("utf-16"))
    with pytest.raises(oe.DataError, match="--encoding"):
        oe.load(path)
    assert_clean(oe.load(path, encoding="utf-16"))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_files_load_whole_or_not_at_all(save, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert_clean(oe.load(save(packed, f"log.csv.{suffix}")))
    with pytest.raises(oe.DataError, match="cut short or damaged"):
        oe.load(save(packed[:-6], f"log.csv.{suffix}"))


def test_zip_and_zstd(save, tmp_path):
    with zipfile.ZipFile(tmp_path / "log.csv.zip", "w") as archive:
        archive.writestr("log.csv", CLEAN)
    assert_clean(oe.load(tmp_path / "log.csv.zip"))
    packed = pytest.importorskip("pyarrow").compress(CLEAN.encode(), "zstd", asbytes=True)
    assert_clean(oe.load(save(packed, "log.csv.zst")))
    with pytest.raises(oe.DataError, match="cut short or damaged"):
        oe.load(save(packed[:-6], "log.csv.zst"))


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_truncated_file_is_refused(save, tmp_path, suffix):
    oe.load(save(CLEAN, "clean.csv")).to_table(path := tmp_path / f"log.{suffix}")
    path.write_bytes(path.read_bytes()[:-12])
    with pytest.raises(oe.DataError, match=rf"log\.{suffix}.*(row [34]|cut short)"):
        oe.load(path)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "csv.gz", "xlsx"])
@pytest.mark.parametrize("content", [b"", b"\n\n", bytes(range(256)), b"PAR1" * 9, CLEAN.split()[0].encode(), b"[]"])
def test_files_that_hold_no_log_are_refused_by_name(save, suffix, content):
    with pytest.raises(oe.DataError, match=rf"log\.{suffix}"):
        oe.load(save(content, f"log.{suffix}"))


def test_a_repeated_name_is_refused(save):
    with pytest.raises(oe.DataError, match="two columns are called 'obs_0'"):
        oe.load(save(CLEAN.replace("obs_1", "obs_0")))


@pytest.mark.parametrize("name", ["l*g", "lo[g]", "l?g", "it's", "reward=9/log"])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_path_is_no_pattern(save, tmp_path, name, suffix):
    oe.load(save(CLEAN.replace("left", "decoy"), "a.csv")).to_table(tmp_path / f"log.{suffix}")
    oe.load(save(CLEAN, "b.csv")).to_table(path := save("", f"{name}.{suffix}"), overwrite=True)
    assert_clean(oe.load(path))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(oe.DataError, match=r"\*\.csv: there is no such file"):
        oe.load(tmp_path / "*.csv")


def test_a_folder_of_parts(save, tmp_path):
    def part(rows):
        return "\n".join(map(",".join, rows))

    save(part([ROWS[0], ROWS[2]]), "part-10.csv")
    save(part([row[::-1] for row in (ROWS[0], ROWS[3], ROWS[1])]), "old/part-2.csv")
    save("", "_SUCCESS")
    save("About this log", "README.txt")
    assert_clean(oe.load(tmp_path))
    save(part([ROWS[0], ROWS[1]]), "part-11.csv")
    with pytest.raises(oe.DataError, match=r"part-11\.csv row 2, column step: it and old.part-2\.csv row 3"):
        oe.load(tmp_path)
    save("episode,reward\n1,2", "part-11.csv")
    with pytest.raises(oe.DataError, match=r"part-11\.csv: it and part-2\.csv differ in the columns"):
        oe.load(tmp_path)


def test_parquet_partitioned_by_episode(save, tmp_path):
    pandas = pytest.importorskip("pandas")
    pytest.importorskip("pyarrow")
    pandas.read_csv(save(CLEAN)).to_parquet(tmp_path / "parts", partition_cols=["episode"])
    assert_clean(oe.load(tmp_path / "parts"))


def test_frames(save):
    pandas, polars, arrow = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])
    frame = pandas.read_csv(save(CLEAN))
    stamped = frame.assign(step=[datetime(2024, 1, day) for day in (1, 9, 5)]).rename(columns={"step": "time"})
    listed = frame.drop(columns=["obs_0", "obs_1"]).assign(obs=list(frame[["obs_0", "obs_1"]].to_numpy()))
    for table in (
        frame[::-1],
        frame.set_index(["episode", "step"]),
        frame.astype({"action": "category", "episode": str}).convert_dtypes(),
        stamped[::-1],
        stamped.assign(time=stamped.time.dt.tz_localize("Europe/Paris"))[::-1],
        listed,
        polars.from_pandas(frame),
        polars.from_pandas(listed).lazy(),
        arrow.table(frame),
        arrow.table(frame).to_reader(),
    ):
        assert_clean(oe.load(table))


def test_integer_actions_stay_labels_when_pandas_makes_them_floats():
    frame = pytest.importorskip("pandas").DataFrame(
        {"episode": 0, "obs": [0, 1, 2], "action": [0, 2, None], "reward": [1, 1, None]}
    )
    assert oe.Dataset.from_table(frame).action_space == oe.Labels([0, 2])


def test_frames_with_matrices_and_durations():
    pandas = pytest.importorskip("pandas")
    columns = {"episode": 0, "time": pandas.to_timedelta([20, 3], unit="D"), "obs": [np.eye(2), np.zeros((2, 2))]}
    data = oe.load(pandas.DataFrame({**columns, "action": 0, "reward": 1}))
    assert data.next_observations.tolist() == [[[1, 0], [0, 1]]]


def test_limits(save):
    with pytest.raises(oe.DataError, match="columns; the limit"):
        oe.load(save("action,reward" + ",x" * limits.COLUMNS.most))
    with pytest.raises(oe.DataError, match="characters in one label; the limit"):
        oe.Dataset.from_table({"action": np.array(["x" * 2_000]), "reward": [1]}, one_step=True)
    for opening, closing in (('{"a":', "}"), ("[", "]")):
        nested = json.dumps({"action": 0, "reward": 1, "obs": "?"}).replace('"?"', opening * 50 + "1" + closing * 50)
        with pytest.raises(oe.DataError, match="levels of nesting; the limit"):
            oe.load(save(nested, "log.jsonl"), one_step=True)

import pytest

from cubejax.training.metrics import open_metrics_writer, read_metrics


def read_steps(run):
    return [record["step"] for record in read_metrics(run)]


@pytest.mark.parametrize(
    "invalid_line",
    [
        b'{"step": 2, "lo',
        b"\0\xff\0",
        b'{"loss": 1.0}',
        b'{"step": "2"}',
        b'{"step": 2, "loss": "x"}',
        b'{"step": 2, "solved": {"x": 1.0}}',
        b"[2]",
    ],
)
def test_an_invalid_line_loses_no_other_record(tmp_path, caplog, invalid_line):
    path = tmp_path / "metrics.jsonl"
    path.write_bytes(b'{"step": 1}\n%s\n{"step": 3}\r\n\n{"step": 5}\n' % invalid_line)
    assert read_steps(tmp_path) == [1, 3, 5]
    assert "Skipped 1 invalid" in caplog.text
    with open_metrics_writer(tmp_path, 3) as write_record:
        write_record({"step": 4})
    assert read_steps(tmp_path) == [1, 3, 4]
    assert invalid_line in path.read_bytes().split(b"\n")


@pytest.mark.parametrize(("tail", "expected"), [('{"st', [1, 3]), ('{"step": 2}', [1, 2, 3])])
def test_a_resume_appends_after_an_unterminated_line(tmp_path, caplog, tail, expected):
    (tmp_path / "metrics.jsonl").write_text('{"step": 1}\n' + tail)
    with open_metrics_writer(tmp_path, 2) as write_record:
        write_record({"step": 3})
    assert (read_steps(tmp_path), caplog.text) == (expected, "")

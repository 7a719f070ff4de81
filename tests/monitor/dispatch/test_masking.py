import json
from unittest.mock import patch

import celery
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.dispatch.running.output import KeptOutput
from monitor.dispatch.running.report import masked_report
from monitor.dispatch.workers import celery_app
from monitor.lib.refusals import Refusal
from monitor.lib.tasker_exec import Masker


@pytest.mark.parametrize(
    ("name", "value", "printed", "kept"),
    [
        ("DWH", "postgresql://u:p%40ssword@h/db", "p%40ssword or p@ssword", "*** or ***"),
        ("DWH", "postgresql://u:p@ssword@h/db", "//u:p@ssword@h", "//u:***@h"),
        ("DWH", "postgresql://h/db?password=hunter22&a=b", "xhunter22x", "x***x"),
        ("DWH", r"host=h password='it\'s mine' user=u", r"it's mine, 'it'\''s mine'", "***, '***'"),
        ("DWH", "host=h password=hunter22 user=u", "hunter22 user=u", "*** user=u"),
        ("ODBC", "Server=h;PWD=two words;UID=u", "two words", "***"),
        ("AIRFLOW_CONN_X", json.dumps({"password": 'say "hi" now'}), 'say "hi" now', "***"),
        ("PGPASSWORD", "pg", "\x1b[31mpg\x1b[0m u:pg@h upgrade", "\x1b[31m***\x1b[0m u:***@h upgrade"),
        ("AWS_SECRET_ACCESS_KEY", "abc/def+ghi", "abc%2Fdef%2Bghi", "***"),
        ("DBT_ENV_SECRET_GIT", "pässwörter", json.dumps("pässwörter"), '"***"'),
        ("DWH", "postgresql://u:P@sswordsTail@h/db", "host 'sswordsTail@h'", "host '***@h'"),
        ("A_PASSWORD", "a horse/b!", r"a+horse%2Fb%21 a%20horse/b%21 a\ horse/b\!", "*** *** ***"),
        ("ODBC", "Server=h; Password = {Sec;ret99};UID=u", "{Sec;ret99}", "{***}"),
        ("BLOB", "AccountName=a;AccountKey=abc123==", "abc123==", "***"),
        ("MYSQL_PWD", "secret", "mysql -psecret secrets", "mysql -p*** secrets"),
        ("DWH", "postgresql://postgres:postgres@h/db", "/usr/lib/postgresql", "/usr/lib/postgresql"),
        ("API", "http://api:8080/v1?mail=ops@x.org", "api:8080/v1?mail=ops@x", "api:8080/v1?mail=ops@x"),
        ("USE_TOKEN", "true", "true", "true"),
        ("SORT_KEY", "customer_id", "customer_id", "customer_id"),
        ("PWD", "/srv/pipelines", "/srv/pipelines", "/srv/pipelines"),
        ("PROXY", "http://proxy:3128/a", "3128/a", "3128/a"),
    ],
)
def test_what_is_masked(name, value, printed, kept):
    assert Masker({name: value}).masked(printed.encode()).decode() == kept


@given(st.lists(st.sampled_from(["ABCDEFGHAB", "x", "yy\n"]), max_size=40), st.data())
def test_no_part_of_a_secret_shows_wherever_the_output_is_cut(words, data):
    printed, output = "".join(words).encode(), KeptOutput(Masker({"A_TOKEN": "ABCDEFGHAB"}))
    with patch("monitor.dispatch.running.output.KEPT", 25):
        while output.total < len(printed):
            output.add(printed[output.total :][: data.draw(st.integers(1, 30))])
            assert not set(output.text(whole=False)) & set(b"ABCDEFGH")
        kept = output.text(whole=True)
    assert not set(kept) & set(b"ABCDEFGH")
    head, _, rest = kept.partition("\n… ".encode())
    whole = printed.replace(b"ABCDEFGHAB", b"***")
    assert whole.startswith(head)
    assert whole.endswith(rest.partition("…\n".encode())[2]) if rest else kept == whole


def test_a_backoff_is_never_masked():
    mask = Masker({"MAX_TOKEN": "600"}).masked
    assert masked_report(b"error 600\nbackoff 600\n", mask) == b"error ***\nbackoff 600\n"


def test_a_celery_that_acknowledges_late_is_refused(monkeypatch):
    monkeypatch.setattr(celery, "VERSION", (5, 6, 2))
    with pytest.raises(Refusal, match=r"before 5\.7"):
        celery_app()

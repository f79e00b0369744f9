"""Superset draws a dashboard of a followed log, through its own connector for PostgreSQL.

It needs older libraries than Orefold does, so `make superset` installs it apart. The screenshot goes to build/.
"""

import datetime
import json
import os
import secrets
import socket
import subprocess

import duckdb
import numpy as np
import psycopg
import pytest

from paths import ROOT
from processes import serving_postgres, wait_until

pytestmark = pytest.mark.slow

SUPERSET = ROOT / "build" / "superset" / "bin" / "superset"
COUNTRIES = ["US", "IN", "CN", "BR", "DE", "GB", "JP", "FR", "NO", "Côte d'Ivoire", "SE", "FI"]


def add_lines(log, first_minute, minutes):
    """The log's times start two hours ago, and its traffic rises and falls."""
    random, start = np.random.default_rng(first_minute), datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
    with log.open("a") as file:
        for minute in range(first_minute, first_minute + minutes):
            for _ in range(int(200 + 80 * np.sin(minute / 9))):
                time = start + datetime.timedelta(minutes=minute - 121, seconds=int(random.integers(60)))
                country = COUNTRIES[min(random.geometric(0.25), len(COUNTRIES)) - 1]
                status = random.choice([200, 304, 404, 500], p=[0.7, 0.2, 0.07, 0.03])
                file.write(f"{time:%Y-%m-%d %H:%M:%S},{country},{status},{random.integers(10**6)}\n")


@pytest.fixture
def superset(tmp_path, browser):
    """Gives a browser's tab that has logged in, and reaches nothing but Superset."""
    if not SUPERSET.exists():
        pytest.skip("make superset installs Superset")
    settings = f"SECRET_KEY = {secrets.token_hex()!r}\nWTF_CSRF_ENABLED = TALISMAN_ENABLED = False\n"
    (tmp_path / "settings.py").write_text(settings)
    own = {"SUPERSET_HOME": str(tmp_path), "SUPERSET_CONFIG_PATH": str(tmp_path / "settings.py"), "PYTHONPATH": ""}
    options = {"env": os.environ | own, "cwd": tmp_path, "stdout": 2}
    admin = "--username admin --password admin --firstname Test --lastname User --email admin@example.test"
    for command in ("db upgrade", f"fab create-admin {admin}", "init"):
        subprocess.run([SUPERSET, *command.split()], check=True, **options)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with (
        subprocess.Popen([SUPERSET, "run", "-h", "127.0.0.1", "-p", str(port), "--with-threads"], **options) as server,
        browser.new_context(base_url=url, viewport={"width": 1400, "height": 720}) as context,
    ):
        try:
            context.route(lambda address: not address.startswith(url), lambda route: route.abort())
            wait_until(lambda: is_listening(port), 120)
            context.request.post("/login/", form={"username": "admin", "password": "admin"})
            yield context.new_page()
        finally:
            server.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def call(tab, method, path, **body):
    response = tab.request.fetch(f"/api/v1/{path}", method=method, data=body or None)
    assert response.ok, response.text()
    return response.json()


def make_dashboard(tab, address):
    database = call(tab, "POST", "database/", database_name="Orefold", sqlalchemy_uri=address)["id"]
    tables = call(tab, "GET", f"database/{database}/tables/?q=(schema_name:public)")["result"]
    assert [table["value"] for table in tables] == ["log"]
    dataset = call(tab, "POST", "dataset/", database=database, schema="public", table_name="log")["id"]
    columns = call(tab, "GET", f"dataset/{dataset}")["result"]["columns"]
    assert [column["column_name"] for column in columns] == ["ts", "ts_minute", "country", "status", "bytes"]
    dashboard = call(tab, "POST", "dashboard/", dashboard_title="Traffic", published=True)["id"]
    lately = {"expressionType": "SIMPLE", "clause": "WHERE", "subject": "ts_minute", "operator": "TEMPORAL_RANGE"}
    lately["comparator"] = 'DATEADD(DATETIME("now"), -30, hour) : DATEADD(DATETIME("now"), 30, hour)'
    total = {"expressionType": "SIMPLE", "aggregate": "SUM", "column": {"column_name": "bytes"}, "label": "Bytes"}
    charts = {
        "Requests by status": {"viz_type": "echarts_timeseries_line", "x_axis": "ts_minute", "time_grain_sqla": "PT1M"}
        | {"metrics": ["count"], "groupby": ["status"], "row_limit": 10_000, "show_legend": True},
        "Top ten countries": {"viz_type": "table", "query_mode": "aggregate", "groupby": ["country"], "row_limit": 10}
        | {"metrics": [total, "count"], "order_desc": True, "column_config": {"Bytes": {"d3NumberFormat": "d"}}},
    }
    layout = {
        "DASHBOARD_VERSION_KEY": "v2",
        "ROOT_ID": {"type": "ROOT", "id": "ROOT_ID", "children": ["GRID_ID"]},
        "GRID_ID": {"type": "GRID", "id": "GRID_ID", "children": ["ROW"]},
        "ROW": {"type": "ROW", "id": "ROW", "children": [*charts], "meta": {"background": "BACKGROUND_TRANSPARENT"}},
    }
    for (name, form), width in zip(charts.items(), (8, 4), strict=True):
        params = json.dumps(form | {"datasource": f"{dataset}__table", "adhoc_filters": [lately]})
        source = {"datasource_id": dataset, "datasource_type": "table", "dashboards": [dashboard]}
        chart = call(tab, "POST", "chart/", slice_name=name, viz_type=form["viz_type"], params=params, **source)["id"]
        layout[name] = {
            "type": "CHART",
            "id": name,
            "children": [],
            "meta": {"chartId": chart, "width": width, "height": 62},
        }
    call(tab, "PUT", f"dashboard/{dashboard}", position_json=json.dumps(layout))
    return dashboard


def test_a_dashboard_keeps_up_with_a_log(superset, tmp_path):
    (log := tmp_path / "log.csv").write_text("ts,country,status,bytes\n")
    add_lines(log, 0, 60)
    declaration = ["--dimensions", "ts:minute,country,status", "--measures", "bytes"]
    with (
        serving_postgres(tmp_path / "log.cube", "--follow", log, *declaration) as address,
        psycopg.connect(address) as own,
    ):
        dashboard = make_dashboard(superset, address)
        for first_minute in (60, 90):
            add_lines(log, first_minute, 30)
            rows = duckdb.read_csv(log)
            wait_until(lambda rows=rows: own.execute("SELECT count(*) FROM log").fetchone()[0] == len(rows))
            with superset.expect_response(
                lambda got: "chart/data" in got.url and "PT1M" in got.request.post_data, timeout=120_000
            ) as series:
                superset.goto(f"/superset/dashboard/{dashboard}/")
            drawn = {
                (point["ts_minute"], int(status), count)
                for point in series.value.json()["result"][0]["data"]
                for status, count in point.items()
                if status.isdecimal() and count
            }
            assert drawn == set(rows.aggregate("epoch_ms(date_trunc('minute', ts)), status, count(*)").fetchall())
            superset.locator("canvas").wait_for()
            superset.locator("tbody tr").first.wait_for()
            shown = [row.locator("td").all_inner_texts()[:2] for row in superset.locator("tbody tr").all()]
            top = rows.aggregate("country, sum(bytes) AS total").order("total DESC").limit(10).fetchall()
            assert shown == [[country, str(total)] for country, total in top]
        superset.wait_for_timeout(2000)  # The lines are drawn gradually.
        superset.screenshot(path=ROOT / "build" / "superset.png")
        database = call(superset, "GET", "database/")["ids"][0]
        preview = superset.request.post(
            "/api/v1/sqllab/execute/", data={"database_id": database, "sql": "SELECT * FROM log"}
        )
        assert "log holds totals and not single rows" in preview.text()

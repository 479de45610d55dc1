"""The few kinds of panel that the dashboards are made of, built with Grafana's foundation SDK."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, table, timeseries
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as common_model
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Panel = Builder[model.Panel]

SOURCE = model.DataSourceRef(type_val="prometheus", uid="${datasource}")
JOB = 'job=~"$job"'
DEVICE = JOB + ', device=~"$device"'
PORT = DEVICE + ', port=~"$port"'
EVERYTHING = model.VariableOption(text="All", value="$__all")
# Prometheus holds a point for each step of each series that a query selects, up to 50 million by default.
# These are the most steps of a chart, before Grafana rounds them, and of one that must select every port.
STEPS, STEPS_OF_TOTALS = 360, 100


class Chart(timeseries.Panel):
    """`ranking` is the hidden variable that chooses its devices, if it has one."""

    ranking: dashboard.QueryVariable | None = None


def query(expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(SOURCE).ref_id("A").expr(expression)


def link(title: str, board: str, device: str, port: str = "") -> dashboard.DashboardLink:
    """Opens a dashboard on the device and port that two of Grafana's field expressions give."""
    url = f"/d/fabricscope-{board}?${{datasource:queryparam}}&${{job:queryparam}}&${{__url_time_range}}"
    url += f"&var-device=${{{device}}}" + (f"&var-port=${{{port}}}" if port else "")
    return dashboard.DashboardLink(title).url(url)


def drill_down(fields: str, labels: Sequence[str]) -> list[Builder[model.DashboardLink]]:
    """Links for each port or device that `labels` name, whose values Grafana keeps under `fields`."""
    device, port = f"{fields}.device", f"{fields}.port"
    links: list[Builder[model.DashboardLink]] = []
    if "port" in labels:
        links += [
            link("This port: congestion", "congestion", device, port),
            link("This port: link and optic", "links", device, port),
        ]
    if "peer_port" in labels:
        links.append(
            link("The far end: link and optic", "links", f"{fields}.peer_device", f"{fields}.peer_port")
        )
    if "device" in labels:
        links += [link("This device", "overview", device), link("Its collection", "collector", device)]
    return links


def number(title: str, about: str, expression: str, unit: str = "none", alarm: str = "") -> Panel:
    """One figure. `alarm` is its colour from 1 up."""
    steps = [model.Threshold(None, "green"), model.Threshold(1, alarm)]
    return (
        stat.Panel()
        .title(title)
        .description(about)
        .datasource(SOURCE)
        .with_target(query(expression).instant())
        .unit(unit)
        .no_value("unknown")
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .color_mode(common_model.BigValueColorMode.VALUE if alarm else common_model.BigValueColorMode.NONE)
        .graph_mode(common_model.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .span(4)
        .height(4)
    )


def chart(
    title: str, about: str, expression: str, unit: str, by: str, order: str = "max", steps: int = STEPS
) -> Chart:
    """A line for each value of the labels `by`, with the worst, by `order`, first in the legend."""
    labels = by.replace(",", " ").split()
    indices = ("priority", "queue", "lane")
    legend = " ".join((f"{label} " if label in indices else "") + "{{" + label + "}}" for label in labels)
    panel = (
        Chart()
        .title(title)
        .description(about)
        .max_data_points(steps)
        .datasource(SOURCE)
        .with_target(query(expression).range().legend_format(legend or title))
        .unit(unit)
        .no_value("Not measured")
        .data_links(drill_down("__field.labels", labels))
        .show_points(common_model.VisibilityMode.NEVER)
        .legend(
            common.VizLegendOptions()
            .show_legend(bool(labels))
            .display_mode(common_model.LegendDisplayMode.TABLE)
            .placement(common_model.LegendPlacement.RIGHT)
            .calcs([order])
            .sort_by(order.title())
            .sort_desc(order == "max")
        )
        .tooltip(
            common.VizTooltipOptions()
            .mode(common_model.TooltipDisplayMode.MULTI)
            .sort(common_model.SortOrder.DESCENDING)
        )
        .span(12)
        .height(8)
    )
    if unit == "percentunit":
        panel.axis_soft_max(1)
    return panel if unit in ("dBm", "celsius") else panel.min(0)


def ranked_chart(
    title: str, about: str, expression: str, ranking: str, unit: str, by: str, order: str
) -> Chart:
    """A chart that selects only the devices that the query `ranking` names.

    PromQL loads all that a selector matches before it filters, so the names must be in the selector. A hidden
    variable ranks first, at one point a series, and Grafana puts its values there.
    """
    name = "worst_" + "_".join(re.findall("[a-z]+", title.lower()))
    panel = chart(title, about, expression.replace("$device", f"${name}"), unit, by, order)
    panel.ranking = (
        dashboard.QueryVariable(name)
        .datasource(SOURCE)
        .query(f"query_result({ranking})")
        .regex('/device="([^"]+)"/')
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .hide(model.VariableHide.HIDE_VARIABLE)
        .multi(True)
        .include_all(True)
        .current(EVERYTHING)
    )
    return panel


def table_of(title: str, about: str, expression: str) -> table.Panel:
    target = query(expression).instant().format(PromQueryFormat.TABLE)
    return table.Panel().title(title).description(about).datasource(SOURCE).with_target(target)


def listing(
    title: str, about: str, expression: str, by: str, value: str = "", unit: str = "none", span: int = 12
) -> Panel:
    """A row for each value of the labels `by`. `value` heads the column of values, or hides it if empty."""
    labels = by.replace(",", " ").split()
    columns = {
        "excludeByName": {"Time": True, "Value": not value},
        "indexByName": {name: place for place, name in enumerate([*labels, "Value"])},
        "renameByName": {"Value": value} if value else {},
    }
    return (
        table_of(title, about, expression)
        .with_transformation(model.DataTransformerConfig("organize", options=columns))
        .sort_by([common.TableSortByFieldState().display_name(value or labels[0]).desc(bool(value))])
        .filterable(True)
        .no_value("None")
        .override_by_name(value or "Value", [model.DynamicConfigValue("unit", unit)])
        .override_by_name(
            "device" if "device" in labels else labels[0],
            [model.DynamicConfigValue("links", [to.build() for to in drill_down("__data.fields", labels)])],
        )
        .span(span)
        .height(8)
    )


def matrix(title: str, about: str, expression: str, row: str, column: str, unit: str, bad: float) -> Panel:
    """A cell for each value of the labels `row` and `column`, which is marked from `bad` up."""
    corner = f"{row}\\{column}"
    grouping = {"rowField": row, "columnField": column, "valueField": "Value", "emptyValue": "null"}
    # The two differ in lightness, so they can be told apart without colour vision.
    steps = [model.Threshold(None, "transparent"), model.Threshold(bad, "orange")]
    return (
        table_of(title, about, expression)
        .with_transformation(model.DataTransformerConfig("sortBy", options={"sort": [{"field": column}]}))
        .with_transformation(model.DataTransformerConfig("groupingToMatrix", options=grouping))
        .sort_by([common.TableSortByFieldState().display_name(corner)])
        .unit(unit)
        .no_value("–")
        .min_width(80)
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .override_by_field_type(
            "number", [model.DynamicConfigValue("custom.cellOptions", {"type": "color-background"})]
        )
        .span(24)
        .height(10)
    )


def heat_map(title: str, about: str, expression: str, unit: str) -> Panel:
    """A histogram over time. `expression` gives a cumulative count for each `le`."""
    return (
        heatmap.Panel()
        .title(title)
        .description(about)
        .max_data_points(STEPS_OF_TOTALS)
        .datasource(SOURCE)
        .with_target(query(expression).range().format(PromQueryFormat.HEATMAP).legend_format("{{le}}"))
        .calculate(False)
        .y_axis(heatmap.YAxisConfig().unit(unit))
        .color(heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Viridis").steps(64))
        .span(24)
        .height(8)
    )


def variable(name: str, label: str, series: str, values_of: str = "") -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(SOURCE)
        .query(f"label_values({series}, {values_of or name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
        .multi(True)
    )


def board(
    name: str,
    title: str,
    about: str,
    rows: Mapping[str, Sequence[Panel]],
    ports: bool = True,
    jobs: bool = False,
) -> Any:
    """A whole dashboard, as the JSON that Grafana imports."""
    rankings = [
        panel.ranking for row in rows.values() for panel in row if isinstance(panel, Chart) and panel.ranking
    ]
    devices = "fabricscope_device_read_timestamp_seconds" if ports else "fabricscope_target_up"
    choices = [variable("device", "Device", f"{devices}{{{JOB}}}")]
    if ports:
        choices.append(variable("port", "Port", f"fabric_link_up{{{DEVICE}}}"))
    if jobs:
        choices.insert(0, variable("workload", "Scheduler's job", f"fabricscope_job_info{{{JOB}}}", "job_id"))
    incidents = f'fabricscope_open_incidents{{{JOB}, severity!="info"}}'
    built = (
        dashboard.Dashboard(f"fabricscope: {title}")
        .uid(f"fabricscope-{name}")
        .description(about)
        .tags(["fabricscope"])
        .time("now-1h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .variables(
            [
                dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"),
                variable("job", "Job", "fabricscope_build_info"),
                *(choice.include_all(True).all_value(".*").current(EVERYTHING) for choice in choices),
                dashboard.CustomVariable("top")
                .label("Worst")
                .values("5,10,20,50")
                .current(model.VariableOption(text="10", value="10")),
                *rankings,
            ]
        )
        .annotation(
            dashboard.AnnotationQuery()
            .name("Incidents")
            .datasource(SOURCE)
            .enable(True)
            .icon_color("red")
            .expr(f"max by (kind, severity, device, port) ({incidents})")
        )
        .link(
            dashboard.DashboardLink("fabricscope")
            .type(model.DashboardLinkType.DASHBOARDS)
            .tags(["fabricscope"])
            .include_vars(True)
            .keep_time(True)
        )
    )
    for heading, panels in rows.items():
        built.with_row(dashboard.Row(heading))
        for panel in panels:
            built.with_panel(panel)
    result = json.loads(JSONEncoder().encode(built.build()))
    for place, panel_json in enumerate(result["panels"], 1):
        panel_json["id"] = place
    for choice in result["templating"]["list"]:
        # A link must not carry one moment's ranking along.
        choice["skipUrlSync"] = choice["name"].startswith("worst_")
    # The Prometheus data source reads these keys, which the SDK's generic annotation lacks.
    result["annotations"]["list"][0].update(
        titleFormat="{{kind}}", textFormat="{{device}} {{port}}", tagKeys="severity", step="15s"
    )
    return result

// The Pareto front of one workload. Two of its three figures are the axes, and the third is colour.
import { html, menu, svg } from './dom.js';
import { count, extent, plural, quantity } from './format.js';
import { emptyChart, marker, plot, thinned, through } from './marks.js';
import { GREY, INK, ramp } from './palette.js';
import { fittedAxis, projection, spans } from './scale.js';
import { holdMenus } from './sweep_curves.js';
import {
    AREA,
    ENERGY,
    firstSettings,
    LATENCY,
    pointsAt,
    pointTip,
    settingsText,
    valueOn,
} from './sweep_points.js';
import { frontTable } from './sweep_tables.js';
import { labelRoom, textWidth } from './text.js';
import { explained } from './tooltip.js';

const VIEWS = [[AREA, LATENCY, ENERGY], [AREA, ENERGY, LATENCY], [LATENCY, ENERGY, AREA]];
const FRONT_PAINT = {
    stroke: INK,
    'stroke-width': 1,
};
const MOST_NUMBERED = 16;

function isWorkload(axis) {
    return ['model', 'dim', 'length'].includes(axis.kind);
}

// Numbers some of the front, from end to end of it, where there is room.
function numberFront(front, area) {
    const room = labelRoom(area);
    const stride = Math.ceil(front.length / MOST_NUMBERED);
    front.forEach(({ x, y }) => room.reserve(x, y, 4));
    const chosen = front.toSorted((a, b) => a.x - b.x).filter((_, i) => i % stride === 0);
    const numbered = chosen.map(({ point, x, y }) => {
        const text = `${point.point}`;
        const width = textWidth(text);
        const [before, middle, after] = [x - width - 8, x - width / 2, x + 8];
        // The corners come first, since the front's line leaves a point straight up or across.
        const corners = [before + 3, after - 3].flatMap((left) => [[left, y + 11], [left, y - 11]]);
        const places = [...corners, [before, y], [after, y], [middle, y + 13], [middle, y - 13]];
        return { point, node: room.place(text, places, { class: 'front-number' }) };
    });
    return numbered.filter(({ node }) => node);
}

// Joins the points that are best in the two figures on the axes.
function staircase(front) {
    const corners = [];
    for (const { x, y } of front.toSorted((a, b) => a.x - b.x)) {
        const level = corners.at(-1)?.[1] ?? y;
        if (y >= level) corners.push([x, level], [x, y]);
    }
    return svg('path', { d: through(corners), fill: 'none', stroke: GREY });
}

function frontColours(front, { key, title, unit }) {
    const values = front.map((point) => point[key]);
    const [min, max] = extent(values);
    if (!(max > min)) {
        return { colour: () => ramp(0.5), key: { text: `${title}: ${quantity(min, unit)}` } };
    }
    const share = projection({ min, max, log: spans(values, 10) }, 0, 1);
    return {
        colour: (point) => ramp(share(point[key])),
        key: { text: title, ramp: [quantity(min, unit), quantity(max, unit)] },
    };
}

// A saved chart has no table beside it, so it says what its numbers stand for.
function frontCaptions(sweep, at, points, numbered) {
    const workload = sweep.varied.filter(isWorkload);
    const design = sweep.varied.filter((axis) => !isWorkload(axis));
    const onFront = points.filter((point) => point.pareto).length;
    const place = workload.length ? ` at ${settingsText(workload, at)}` : '';
    const settings = (point) => design.map((axis) => valueOn(axis, point.at).text).join(', ');
    const key = numbered.toSorted((a, b) => a.point - b.point).map((point) =>
        `${point.point} (${settings(point)})`
    );
    const names = design.map((axis) => axis.name).join(', ');
    return [
        `${count(onFront)} of ${plural(points.length, 'point')}${place} are on the front.`,
        design.length > 0 &&
        `Point (${names}): ${key.map((entry) => entry.replaceAll(' ', '\u00a0')).join(', ')}.`,
    ];
}

function drawPareto(sweep, { view, at }, points, width) {
    if (!points.length) return emptyChart(width, 'No point of this workload has figures.');
    const [across, up, third] = view;
    const height = Math.min(400, width);
    const axisOf = ({ key, unit, title }) => ({
        ...fittedAxis(points.map((point) => point[key]), unit),
        title,
    });
    const { area, x, y, nodes } = plot(width, height, axisOf(across), axisOf(up));
    const marksOf = (isFront) =>
        thinned(
            points.filter((point) => point.pareto === isFront)
                .map((point) => ({ point, x: x(point[across.key]), y: y(point[up.key]) })),
        );
    const draw = ({ point, x, y, others }, r, colour, paint) =>
        explained(
            marker('circle', x, y, r, colour, paint),
            () => pointTip(sweep, point, view, others),
        );
    const front = marksOf(true);
    const rest = marksOf(false);
    const numbered = numberFront(front, area);
    const { colour, key } = frontColours(points.filter((point) => point.pareto), third);
    return {
        height,
        nodes: [
            nodes,
            staircase(front),
            rest.map((mark) => draw(mark, 3, GREY, { class: 'point', 'fill-opacity': 0.55 })),
            front.map((mark) =>
                draw(mark, front.length > 100 ? 3.5 : 5, colour(mark.point), {
                    class: 'point front',
                    ...FRONT_PAINT,
                })
            ),
            numbered.map(({ node }) => node),
        ],
        legend: [
            { text: 'dominated', colour: GREY, shape: 'circle' },
            { text: 'on the front', colour: ramp(0.5), shape: 'circle', paint: FRONT_PAINT },
            key,
        ],
        title: 'Pareto front of latency, energy and area',
        captions: frontCaptions(sweep, at, points, numbered.map(({ point }) => point)),
    };
}

// The chart, and the table of the points on its front.
export function paretoPanels(sweep, charts) {
    const choice = { view: VIEWS[0], at: firstSettings(sweep) };
    const workload = sweep.varied.filter(isWorkload);
    const points = () => pointsAt(sweep.done, workload, choice.at);
    const front = () => points().filter((point) => point.pareto);
    const table = frontTable(sweep, sweep.varied.filter((axis) => !isWorkload(axis)), front());
    const views = VIEWS.map(([across, up]) => `${up.title} against ${across.title.toLowerCase()}`);
    const controls = html('div', { class: 'controls' }, [
        menu('View', views, 0, (i) => {
            choice.view = VIEWS[i];
            chart.redraw();
        }),
        holdMenus(workload, choice.at, () => {
            table.replaceRows(front());
            chart.redraw();
        }),
    ]);
    const chart = charts.add({
        id: 'pareto',
        title: 'Pareto front',
        span: 6,
        controls,
        draw: (width) => drawPareto(sweep, choice, points(), width),
        help: 'Dominated: another point is as good in latency, energy and area, and better in one.',
    });
    return [chart.panel, table.panel];
}

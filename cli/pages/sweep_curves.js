// Curves: a figure against one axis, with a line for each value of another and the rest held.
import { fill, html, menu, svg } from './dom.js';
import { extent } from './format.js';
import { emptyChart, marker, plot, rule, SHAPES, thinned, through } from './marks.js';
import { INK, ramp, SERIES } from './palette.js';
import { fittedAxis, logAxis, spans, zeroAxis } from './scale.js';
import { firstSettings, lacks, pointsAt, pointTip, settingsText, valueOn } from './sweep_points.js';
import { shorten } from './text.js';
import { explained } from './tooltip.js';

const SCALES = ['automatic', 'linear', 'log'];
const MOST_LINES = 12;
const MOST_VALUE_TICKS = 12;
const MOST_MARKERS = 60;

function firstChoice(sweep) {
    const rank = (axis) => (axis.isNumeric ? 1e6 : 0) + axis.given.length;
    const [across = sweep.axes[1], ...rest] = sweep.varied.toSorted((a, b) => rank(b) - rank(a));
    const lines = rest.find((axis) => !axis.isNumeric) ?? rest[0] ?? null;
    return { across, lines, figure: sweep.figures[0], scale: SCALES[0], at: firstSettings(sweep) };
}

function heldAxes(sweep, choice) {
    return sweep.varied.filter((axis) => axis !== choice.across && axis !== choice.lines);
}

// Names stand at 0, 1, 2 and so on. Numbers take a log scale if that spreads them more evenly.
function sweptAxis(axis, width) {
    const { values, given, unit, name: title } = axis;
    if (!axis.isNumeric) {
        const room = Math.max(60, (width - 90) / values.length - 10);
        const ticks = values.map(({ text }, value) => ({ value, text: shorten(text, room) }));
        return { min: -0.5, max: values.length - 0.5, ticks, title };
    }
    const numbers = given.map((value) => value.number).sort((a, b) => a - b);
    const [least, most] = extent(numbers);
    const middle = numbers[(numbers.length - 1) >> 1];
    const isLog = spans(numbers, 4) && middle <= (Math.sqrt(least * most) + (least + most) / 2) / 2;
    const scale = isLog ? logAxis(numbers, unit) : fittedAxis(numbers, unit, Infinity);
    const own = given.map(({ number, text }) => ({ value: number, text }));
    own.sort((a, b) => a.value - b.value);
    return { ...scale, ticks: given.length <= MOST_VALUE_TICKS ? own : scale.ticks, title };
}

function figureAxis({ figure, scale }, points) {
    const values = points.map((point) => point[figure.key]);
    const isLog = scale !== 'linear' && spans(values, scale === 'log' ? 1 : 30);
    const axis = isLog
        ? logAxis(values, figure.unit)
        : zeroAxis(extent([0, ...values])[1], figure.unit);
    return { ...axis, title: figure.title };
}

// Of too many lines, some that are evenly spaced are shown.
function curvesOf({ lines }, points) {
    const all = lines
        ? [...Map.groupBy(points, (point) => point.at[lines.index])].sort((a, b) => a[0] - b[0])
        : [[0, points]];
    const shown = Math.min(all.length, MOST_LINES);
    const last = Math.max(1, shown - 1);
    const curves = Array.from({ length: shown }, (_, i) => {
        const [value, members] = all[Math.round(i * (all.length - 1) / last)];
        const colour = shown <= SERIES.length ? SERIES[i] : ramp(0.25 + 0.75 * i / last);
        return {
            text: lines?.values[value].text,
            points: members,
            colour,
            shape: SHAPES[i % SHAPES.length],
        };
    });
    const heading = lines?.name + (shown < all.length ? ` (${shown} of ${all.length} values)` : '');
    return { curves, heading };
}

// A failed point breaks the line. One that lacks the axis is a dashed level across the plot.
function curveLine(marks, across, area, stroke) {
    const paint = { class: 'curve', fill: 'none', stroke, 'stroke-width': 1.75 };
    const stretches = [[]];
    for (const { point, x, y } of marks) {
        if (point.status !== 'ok') stretches.push([]);
        else if (lacks(point, across)) {
            return rule(area.left, y, x, y, stroke, { ...paint, 'stroke-dasharray': '6 4' });
        } else stretches.at(-1).push([x, y]);
    }
    return svg('path', {
        d: stretches.map(through).join(''),
        'stroke-linejoin': 'round',
        ...paint,
    });
}

// A failed point is a cross in the strip. Those, and the points at a name, stand `shift` aside.
function drawCurve(
    sweep,
    { across, figure },
    { points, colour, shape },
    { area, x, y, stripY },
    shift,
) {
    const place = (point) => {
        if (!across.isNumeric) return x(point.at[across.index]) + shift;
        if (lacks(point, across)) return area.right;
        return x(valueOn(across, point.at).number) + (point.status === 'ok' ? 0 : shift);
    };
    const height = (point) => point.status === 'ok' ? y(point[figure.key]) : stripY;
    const marks = points.map((point) => ({ point, x: place(point), y: height(point) }));
    marks.sort((a, b) => a.x - b.x);
    const isDense = marks.length > MOST_MARKERS && across.isNumeric;
    const radius = isDense ? 1.25 : 4;
    const markers = thinned(marks).map(({ point, x, y, others }) => {
        const node = point.status === 'ok'
            ? marker(shape, x, y, radius, colour, {
                class: 'point',
                stroke: isDense ? colour : 'white',
            })
            : marker('cross', x, y, radius, colour, { class: 'failure' });
        return explained(node, () => pointTip(sweep, point, [figure], others));
    });
    return svg('g', {}, across.isNumeric && curveLine(marks, across, area, colour), markers);
}

function drawCurves(sweep, choice, width) {
    const held = heldAxes(sweep, choice);
    const { across, figure, lines } = choice;
    const points = pointsAt(sweep.points, held, choice.at)
        .filter((point) => point.status !== 'ok' || Number.isFinite(point[figure.key]));
    if (!points.length) return emptyChart(width, 'No point of this page has these settings.');
    const done = points.filter((point) => point.status === 'ok');
    const hasLevels = across.isNumeric && done.some((point) => lacks(point, across));
    const height = Math.min(400, width);
    const up = { ...figureAxis(choice, done), strip: done.length < points.length && 'failed' };
    const frame = plot(width, height, sweptAxis(across, width), up);
    const { curves, heading } = curvesOf(choice, points);
    const shift = (i) => (i - (curves.length - 1) / 2) * Math.min(10, 48 / curves.length);
    return {
        height,
        nodes: [
            frame.nodes,
            curves.map((curve, i) => drawCurve(sweep, choice, curve, frame, shift(i))),
        ],
        legend: [
            ...lines ? [{ text: heading }, ...curves] : [],
            ...hasLevels ? [{ text: `has no ${across.name}`, colour: INK, shape: 'dashes' }] : [],
        ],
        title: `${figure.title} against ${across.name}`,
        captions: held.length ? [`At ${settingsText(held, choice.at)}.`] : [],
    };
}

// A menu for each of `axes`, which sets its place in `at`.
export function holdMenus(axes, at, changed) {
    return axes.map(
        (axis) =>
            menu(axis.name, axis.given.map((value) => value.text), at[axis.index], (i) => {
                at[axis.index] = i;
                changed();
            }),
    );
}

export function curvesPanel(sweep, charts) {
    const choice = firstChoice(sweep);
    const others = html('span', { class: 'contents' });
    const choose = (name, key, options, text, then = () => {}) =>
        menu(name, options.map(text), options.indexOf(choice[key]), (i) => {
            choice[key] = options[i];
            then();
            chart.redraw();
        });
    // Only the menus after the one that changed are made again, so that it keeps the focus.
    const held = html('span', { class: 'contents' });
    const showHeld = () =>
        fill(held, holdMenus(heldAxes(sweep, choice), choice.at, () => chart.redraw()));
    const showOthers = () => {
        const options = [null, ...sweep.varied.filter((axis) => axis !== choice.across)];
        if (!options.includes(choice.lines)) choice.lines = options[1] ?? null;
        showHeld();
        fill(
            others,
            options.length > 1 &&
                choose('Lines', 'lines', options, (axis) => axis?.name ?? 'one', showHeld),
            held,
        );
    };
    showOthers();
    const controls = html('div', { class: 'controls' }, [
        choose('Figure', 'figure', sweep.figures, (figure) => figure.title),
        choose('Scale', 'scale', SCALES, String),
        sweep.varied.length > 0 &&
        choose('Against', 'across', sweep.varied, (axis) => axis.name, showOthers),
        others,
    ]);
    const draw = (width) => drawCurves(sweep, choice, width);
    const chart = charts.add({ id: 'curves', title: 'Curves', span: 6, controls, draw });
    return chart.panel;
}

// What charts are drawn with: points, legends, bars and the frame of a plot.
import { svg } from './dom.js';
import { GRID, MUTED, ramp, WASH } from './palette.js';
import { projection } from './scale.js';
import { label, LINE, shorten, textWidth, widest } from './text.js';

// More marks than this would slow the page, and could not be told apart.
const MOST_MARKS = 2000;

const STRIP_WIDTH = 54;
const STRIP_HEIGHT = 26;

const OUTLINES = {
    square: [[-0.85, -0.85], [0.85, -0.85], [0.85, 0.85], [-0.85, 0.85]],
    triangle: [[0, -1.2], [1.15, 0.85], [-1.15, 0.85]],
    diamond: [[0, -1.25], [1.1, 0], [0, 1.25], [-1.1, 0]],
};
export const SHAPES = ['circle', ...Object.keys(OUTLINES)];

export function rule(x1, y1, x2, y2, stroke, attributes = {}) {
    return svg('line', { x1, y1, x2, y2, stroke, ...attributes });
}

export function box(x, y, width, height, fill, attributes = {}) {
    return svg('rect', { x, y, width, height, fill, ...attributes });
}

// The path through points, each [x, y].
export function through(points) {
    return points.map(([x, y], i) => `${i ? 'L' : 'M'}${+x.toFixed(1)} ${+y.toFixed(1)}`)
        .join('');
}

// `shape` is one of SHAPES, cross or dashes.
export function marker(shape, x, y, r, colour, attributes = {}) {
    if (shape === 'dashes') {
        return rule(x - 6, y, x + 6, y, colour, { 'stroke-dasharray': '5 2', 'stroke-width': 1.5 });
    }
    if (shape === 'cross') {
        const d = through([[x - r, y - r], [x + r, y + r]]) +
            through([[x - r, y + r], [x + r, y - r]]);
        return svg('path', { d, stroke: colour, 'stroke-width': 2, ...attributes });
    }
    const paint = { fill: colour, stroke: 'white', 'stroke-width': 0.75, ...attributes };
    if (shape === 'circle') return svg('circle', { cx: x, cy: y, r, ...paint });
    const corners = OUTLINES[shape].map(([dx, dy]) => [x + dx * r, y + dy * r]);
    return svg('path', { d: `${through(corners)}Z`, ...paint });
}

// Of marks that come in order of importance, keeps all or, if they are too many, the first in each
// cell of a grid. Each gets `others`, how many more are in its cell.
export function thinned(marks) {
    for (let size = 1;; size++) {
        const cells = Map.groupBy(
            marks,
            ({ x, y }) => `${Math.round(x / size)} ${Math.round(y / size)}`,
        );
        if (cells.size > MOST_MARKS) continue;
        for (const cell of cells.values()) cell.forEach((mark) => mark.others = cell.length - 1);
        return marks.length > MOST_MARKS ? [...cells.values()].map((cell) => cell[0]) : marks;
    }
}

// An item is {text} and then a `colour` and perhaps a `shape` and `paint`; or `ramp`, the texts
// at the two ends of that; or nothing more, for a heading.
function legendItem(item, room) {
    const text = shorten(item.text, room - 20);
    const width = textWidth(text);
    if (item.ramp) {
        const start = width + textWidth(item.ramp[0]) + 14;
        const steps = [...Array(24).keys()];
        const bar = steps.map((i) => box(start + 4 * i, -5, 4.5, 10, ramp(i / (steps.length - 1))));
        const ends = [
            label(start - 5, 0, item.ramp[0], 'end'),
            label(start + 102, 0, item.ramp[1]),
        ];
        const nodes = [label(0, 0, text, 'start', { fill: MUTED }), bar, ends];
        return { nodes, width: start + 102 + textWidth(item.ramp[1]) };
    }
    if (!item.colour) {
        return { nodes: label(0, 0, text, 'start', { fill: MUTED }), width };
    }
    const swatch = marker(
        item.shape ?? 'square',
        5,
        0,
        item.shape ? 4.5 : 6,
        item.colour,
        item.paint,
    );
    return { nodes: [swatch, label(15, 0, text)], width: width + 15 };
}

// A heading stays on the line of the item after it.
export function legend(items, width) {
    const drawn = items.map((item) => legendItem(item, width));
    let x = 0;
    let y = 8;
    const nodes = drawn.map((item, i) => {
        const isHeading = !items[i].colour;
        const need = item.width + (isHeading && drawn[i + 1] ? 14 + drawn[i + 1].width : 0);
        x += x && isHeading ? 16 : 0;
        if (x && x + need > width) [x, y] = [0, y + LINE + 2];
        const transform = `translate(${x.toFixed(1)} ${y})`;
        x += item.width + (isHeading ? 8 : 14);
        return svg('g', { transform }, item.nodes);
    });
    return { node: svg('g', { class: 'legend' }, nodes), height: items.length ? y + 14 : 0 };
}

// Every tick, or every second and so on, so that their labels stand clear of each other.
function spaced(ticks, x) {
    for (let stride = 1;; stride++) {
        const kept = ticks.filter((_, i) => i % stride === 0);
        const isClear = (tick, i) =>
            !i || x(tick.value) - x(kept[i - 1].value) >=
                (textWidth(tick.text) + textWidth(kept[i - 1].text)) / 2 + 8;
        if (kept.every(isClear)) return kept;
    }
}

// The height of what xAxis draws.
export const X_AXIS_HEIGHT = 42;

// Draws under `area`, with grid lines across it. No label passes `limit`.
export function xAxis(axis, x, { left, right, top, bottom }, limit, grid = GRID) {
    const ticks = spaced(axis.ticks, x).map(({ value, text }) => {
        const at = x(value);
        const half = textWidth(text) / 2;
        return [
            grid && rule(at, top, at, bottom, grid),
            rule(at, bottom, at, bottom + 4, MUTED),
            at + half <= limit && label(at, bottom + 14, text, 'middle'),
        ];
    });
    const title = label(
        (left + right) / 2,
        bottom + 33,
        shorten(axis.title, right - left),
        'middle',
    );
    return svg('g', { class: 'x-axis' }, ticks, rule(left, bottom, right, bottom, MUTED), title);
}

// Draws left of `area`, with grid lines across it.
export function yAxis(axis, y, { left, right, top, bottom }) {
    const ticks = axis.ticks.map((
        { value, text },
    ) => [
        rule(left, y(value), right, y(value), GRID),
        rule(left - 4, y(value), left, y(value), MUTED),
        label(left - 7, y(value), text, 'end'),
    ]);
    const transform = `translate(7 ${(top + bottom) / 2}) rotate(-90)`;
    const title = axis.title && label(0, 0, axis.title, 'middle', { transform });
    return svg('g', { class: 'y-axis' }, ticks, rule(left, top, left, bottom, MUTED), title);
}

function drawStrips({ left, right, top, bottom }, across, up, stripX, stripY) {
    const quiet = { fill: MUTED };
    const side = across.strip &&
        svg(
            'g',
            {},
            box(right - STRIP_WIDTH, top, STRIP_WIDTH, bottom - top - 0.5, WASH),
            label(stripX, bottom + 14, across.strip, 'middle', quiet),
        );
    const foot = up.strip &&
        svg(
            'g',
            {},
            box(
                left + 0.5,
                bottom - STRIP_HEIGHT + 1,
                right - left - 0.5,
                STRIP_HEIGHT - 1.5,
                WASH,
            ),
            label(left - 7, stripY + 2, up.strip, 'end', quiet),
        );
    return [side, foot];
}

// Two axes, each with a `title`. One whose `strip` is a name ends with a strip for the points that
// have no place on it. Returns the `area` within the axes, the projections `x` and `y`, and the
// middles of the strips.
export function plot(width, height, across, up) {
    const left = widest([up.strip || '', ...up.ticks.map((tick) => tick.text)]) + 30;
    const area = { left, right: width - 16, top: 8, bottom: height - X_AXIS_HEIGHT };
    const end = area.right - (across.strip ? STRIP_WIDTH : 0);
    const x = projection(across, left, end);
    const y = projection(up, area.bottom - (up.strip ? STRIP_HEIGHT : 0), area.top);
    const stripX = area.right - STRIP_WIDTH / 2;
    const stripY = area.bottom - STRIP_HEIGHT / 2;
    const axes = [xAxis(across, x, area, across.strip ? end : width), yAxis(up, y, area)];
    return {
        area,
        x,
        y,
        stripX,
        stripY,
        nodes: [axes, drawStrips(area, across, up, stripX, stripY)],
    };
}

// What a chart shows when it has nothing to draw.
export function emptyChart(width, text) {
    return { height: 56, nodes: label(width / 2, 28, text, 'middle', { fill: MUTED }) };
}

// A bar for each of `parts`, {name, value, text, colour}.
export function bars(width, parts) {
    const left = widest(parts.map((part) => part.name)) + 8;
    const step = 22;
    const room = width - left - widest(parts.map((part) => part.text)) - 8;
    const greatest = Math.max(...parts.map((part) => part.value));
    const nodes = parts.map((part, i) => {
        const y = step * (i + 0.5);
        const length = Math.max(1, room * part.value / greatest);
        return svg(
            'g',
            { class: 'bar' },
            label(left - 8, y, part.name, 'end'),
            box(left, y - 7, length, 14, part.colour),
            label(left + length + 6, y, part.text),
        );
    });
    return { nodes, height: step * parts.length + 2 };
}

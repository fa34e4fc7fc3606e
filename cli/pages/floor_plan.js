// Two maps of the used part of a wafer: where the kernels lie, and how loaded the links are.
import { html, svg } from './dom.js';
import { count, extent, percent, quantity } from './format.js';
import { kernelTip } from './kernel_tip.js';
import { box, emptyChart, plot, X_AXIS_HEIGHT } from './marks.js';
import { boundColour, boundLegend, ramp, WASH } from './palette.js';
import { linearAxis } from './scale.js';
import { FONT_SIZE, label, textWidth } from './text.js';
import { explained } from './tooltip.js';

const LOAD_SHADES = 16;
const NUMBER_SIZE = 10;
const BANDS = 64;

function rectanglePath(...edges) {
    const [left, top, right, bottom] = edges.map((at) => +at.toFixed(2));
    return `M${left} ${top}H${right}V${bottom}H${left}Z`;
}

// Cores are square, unless the used part is too narrow for that to be read. Row 0 is at the top.
function meshPlot({ mesh }, width) {
    const columns = Math.min(mesh.width, mesh.columns * mesh.cell);
    const rows = Math.min(mesh.height, mesh.rows * mesh.cell);
    const margins = 46 + textWidth(count(rows));
    const core = Math.min((width - margins) / columns, 500 / rows);
    const plotWidth = Math.max(core * columns, 160);
    const plotHeight = Math.max(core * rows, 120);
    const across = {
        ...linearAxis(0, columns, '', 6, 1),
        title: `Column, of ${count(mesh.width)}`,
    };
    const down = linearAxis(0, rows, '', plotHeight / 60, 1);
    const height = plotHeight + 8 + X_AXIS_HEIGHT;
    const up = { ...down, min: rows, max: 0, title: `Row, of ${count(mesh.height)}` };
    const frame = plot(plotWidth + margins, height, across, up);
    const { left, right, top, bottom } = frame.area;
    const ground = () => box(left, top, right - left, bottom - top, WASH);
    return { ...frame, height, columns, rows, ground };
}

export function placeFacts({ rectangle, cores }) {
    const { x, y, width, height } = rectangle;
    return [['Cores', count(cores)], ['Rectangle', `${width} × ${height} at ${x}, ${y}`]];
}

function overlap(a, b) {
    return a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height &&
        b.y < a.y + a.height;
}

// Parts the kernels, in order, into turns in which no two share a core. A rectangle is compared only
// with those in the same bands of rows.
function turnsOf(kernels, mesh) {
    const band = (row) => Math.floor(BANDS * row / (mesh.rows * mesh.cell));
    const turns = [];
    let bands = [];
    for (const kernel of kernels.filter((kernel) => kernel.cores > 0 && kernel.rectangle)) {
        const { rectangle } = kernel;
        const [first, last] = [rectangle.y, rectangle.y + rectangle.height - 1].map(band);
        const meets = (others) => others.some((other) => overlap(rectangle, other));
        if (!turns.length || bands.slice(first, last + 1).some(meets)) {
            turns.push([]);
            bands = [];
        }
        turns.at(-1).push(kernel);
        for (let i = first; i <= last; i++) (bands[i] ??= []).push(rectangle);
    }
    return turns;
}

// A kernel's number, with its name where there is room, and turned where there is little.
function blockLabel({ kernel, left, top, across, down }) {
    const fitted = (text) => textWidth(text) * NUMBER_SIZE / FONT_SIZE;
    const named = `${kernel.index}: ${kernel.name}`;
    if (Math.min(across, down) < NUMBER_SIZE) return null;
    const text = fitted(named) + 8 < across ? named : `${kernel.index}`;
    const isTurned = fitted(text) + 4 > across;
    const [x, y] = [left + across / 2, top + down / 2];
    const transform = isTurned && `rotate(-90 ${x.toFixed(1)} ${y.toFixed(1)})`;
    const fits = !isTurned || fitted(text) + 4 < down;
    return fits && label(x, y, text, 'middle', { transform, 'font-size': NUMBER_SIZE });
}

// A little within its rectangle, so that neighbours stand apart.
function blockOutline({ left, top, across, down }) {
    const gap = Math.min(0.5, across / 8, down / 8);
    return rectanglePath(left + gap, top + gap, left + across - gap, top + down - gap);
}

function drawFloorPlan(profile, turns, turn, width) {
    if (!turns.length) return emptyChart(width, 'No kernel is placed on the mesh.');
    const { x, y, nodes, height, ground } = meshPlot(profile, width);
    const blocks = turns[turn].map((kernel) => {
        const { x: column, y: row, width: columns, height: rows } = kernel.rectangle;
        return {
            kernel,
            left: x(column),
            top: y(row),
            across: x(columns) - x(0),
            down: y(rows) - y(0),
        };
    });
    const paths = [...Map.groupBy(blocks, (block) => block.kernel.bound)].map(([bound, same]) =>
        svg('path', { d: same.map(blockOutline).join(''), fill: boundColour(bound) })
    );
    const explain = (atX, atY) => {
        const holds = ({ left, top, across, down }) =>
            atX >= left && atX < left + across && atY >= top && atY < top + down;
        const kernel = blocks.find(holds)?.kernel;
        return kernel && kernelTip(profile, kernel, placeFacts(kernel));
    };
    const paint = { class: 'blocks', 'fill-opacity': 0.75, 'pointer-events': 'none' };
    const heading = turns.length > 1
        ? [{ text: `Turn ${count(turn + 1)} of ${count(turns.length)}` }]
        : [];
    return {
        height,
        nodes: [
            nodes,
            explained(ground(), explain),
            svg('g', paint, paths),
            blocks.map(blockLabel),
        ],
        legend: [...heading, { text: 'Bound by' }, ...boundLegend(turns.flat())],
    };
}

// A path for each shade, made of the runs of cells in each row that have it.
function loadPaths({ mesh }, { x, y, columns, rows }, most) {
    const paths = Array(LOAD_SHADES + 1).fill('');
    const shade = (row, column) =>
        Math.ceil(LOAD_SHADES * mesh.link_cycles[row * mesh.columns + column] / most);
    const left = (column) => x(Math.min(column * mesh.cell, columns));
    const top = (row) => y(Math.min(row * mesh.cell, rows));
    for (let row = 0; row < mesh.rows; row++) {
        for (let first = 0, end = 1; first < mesh.columns; first = end++) {
            while (end < mesh.columns && shade(row, end) === shade(row, first)) end++;
            paths[shade(row, first)] += rectanglePath(
                left(first),
                top(row),
                left(end),
                top(row + 1),
            );
        }
    }
    return paths.slice(1).map((d, i) =>
        d !== '' && svg('path', { d, fill: ramp(i / (LOAD_SHADES - 1)) })
    );
}

function drawLinkLoad(profile, width) {
    const { mesh } = profile;
    const most = extent(mesh.link_cycles)[1];
    if (!(most > 0)) return emptyChart(width, 'No link is used.');
    const frame = meshPlot(profile, width);
    const { x, y } = frame;
    const load = (cycles) => cycles / profile.interval_cycles;
    const explain = (atX, atY) => {
        const column = Math.floor((atX - x(0)) / (x(mesh.cell) - x(0)));
        const row = Math.floor((atY - y(0)) / (y(mesh.cell) - y(0)));
        const cycles = mesh.link_cycles[row * mesh.columns + column];
        return {
            title: `${mesh.cell} × ${mesh.cell} cores at ${column * mesh.cell}, ${row * mesh.cell}`,
            facts: [['Busiest link', `${count(cycles)} cycles`], ['Load', percent(load(cycles))]],
        };
    };
    const paint = { class: 'load', 'pointer-events': 'none', 'shape-rendering': 'crispEdges' };
    return {
        height: frame.height,
        nodes: [
            frame.nodes,
            explained(frame.ground(), explain),
            svg('g', paint, loadPaths(profile, frame, most)),
        ],
        legend: [{ text: 'Load', ramp: ['0%', quantity(load(most), '%')] }],
    };
}

export function meshPanels(profile, charts) {
    const { cell } = profile.mesh;
    const turns = turnsOf(profile.kernels, profile.mesh);
    const input = () => plan.redraw();
    const slider = html('input', {
        type: 'range',
        max: turns.length - 1,
        value: 0,
        'aria-label': 'Turn',
        input,
    });
    const plan = charts.add({
        id: 'floor-plan',
        title: 'Floor plan',
        span: 6,
        tools: turns.length > 1 && slider,
        draw: (width) => drawFloorPlan(profile, turns, slider.valueAsNumber, width),
        help: 'A rectangle is a kernel, with its number.',
        hint: turns.length > 1 ? 'They take turns on the cores; the slider shows each turn.' : '',
    });
    const place = cell > 1 ? `each square of ${cell} × ${cell} cores` : 'each core';
    const load = charts.add({
        id: 'link-load',
        title: 'Link load',
        span: 6,
        draw: (width) => drawLinkLoad(profile, width),
        help:
            `The share of the interval between inputs for which the busiest link of ${place} is held.`,
    });
    return [plan.panel, load.panel];
}

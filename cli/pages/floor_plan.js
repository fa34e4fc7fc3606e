// Two maps of the used part of a wafer: where the kernels lie, and how loaded the links are.
import { svg } from './dom.js';
import { count, extent, percent, quantity } from './format.js';
import { kernelTip } from './kernel_tip.js';
import { box, emptyChart, plot, thinned, X_AXIS_HEIGHT } from './marks.js';
import { boundColour, boundLegend, ramp, WASH } from './palette.js';
import { linearAxis } from './scale.js';
import { FONT_SIZE, label, labelRoom, textWidth } from './text.js';
import { explained } from './tooltip.js';

const LOAD_SHADES = 16;
const NUMBER_SIZE = 10;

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

// A number that is too wide for its rectangle is turned. One that would cover another is left out.
function numberBlocks(marks, area) {
    const room = labelRoom(area);
    return marks.map(({ kernel, at: [left, top, across, down] }) => {
        const text = `${kernel.index}`;
        const length = textWidth(text) * NUMBER_SIZE / FONT_SIZE;
        const [x, y] = [left + across / 2, top + down / 2];
        const isTurned = length + 4 > across;
        const [width, height] = isTurned ? [NUMBER_SIZE - 1, length] : [length, NUMBER_SIZE];
        const transform = isTurned && `rotate(-90 ${x.toFixed(1)} ${y.toFixed(1)})`;
        const fits = width + 1 < across && height + 1 < down && room.take(x, y, width, height);
        return fits && label(x, y, text, 'middle', { transform, 'font-size': NUMBER_SIZE });
    });
}

export function drawFloorPlan(profile, width) {
    const placed = profile.kernels.filter((kernel) => kernel.cores > 0 && kernel.rectangle);
    if (!placed.length) return emptyChart(width, 'No kernel is placed on the mesh.');
    const { area, x, y, nodes, height, ground } = meshPlot(profile, width);
    const marks = placed.map((kernel) => {
        const { x: column, y: row, width: columns, height: rows } = kernel.rectangle;
        return { kernel, at: [x(column), y(row), x(columns) - x(0), y(rows) - y(0)] };
    });
    // The small ones go on top, so that the pointer can reach each.
    const size = (mark) => mark.at[2] * mark.at[3];
    const kept = thinned(marks, (mark) => mark.at).sort((a, b) => size(b) - size(a));
    const blocks = kept.map(({ kernel, at, others }) => {
        const edge = { stroke: 'white', 'stroke-width': Math.min(1, at[2] / 6, at[3] / 6) };
        const paint = { class: 'point', 'fill-opacity': 0.7, ...edge };
        return explained(
            box(...at, boundColour(kernel.bound), paint),
            () => kernelTip(profile, kernel, placeFacts(kernel), others),
        );
    });
    return {
        height,
        nodes: [nodes, ground(), blocks, numberBlocks(kept.toReversed(), area)],
        legend: [{ text: 'Bound by' }, ...boundLegend(placed)],
    };
}

// A path for each shade, made of the runs of cells in each row that have it.
function loadPaths({ mesh }, { x, y, columns, rows }, most) {
    const paths = Array(LOAD_SHADES + 1).fill('');
    const shade = (row, column) =>
        Math.ceil(LOAD_SHADES * mesh.link_cycles[row * mesh.columns + column] / most);
    const left = (column) => x(Math.min(column * mesh.cell, columns)).toFixed(1);
    const top = (row) => y(Math.min(row * mesh.cell, rows)).toFixed(1);
    for (let row = 0; row < mesh.rows; row++) {
        for (let first = 0, end = 1; first < mesh.columns; first = end++) {
            while (end < mesh.columns && shade(row, end) === shade(row, first)) end++;
            paths[shade(row, first)] += `M${left(first)} ${top(row)}H${left(end)}V${top(row + 1)}H${
                left(first)
            }Z`;
        }
    }
    return paths.slice(1).map((d, i) =>
        d !== '' && svg('path', { d, fill: ramp(i / (LOAD_SHADES - 1)) })
    );
}

export function drawLinkLoad(profile, width) {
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

export function linkLoadHelp({ cell }) {
    const place = cell > 1 ? `each square of ${cell} × ${cell} cores` : 'each core';
    return `The share of the interval between inputs for which the busiest link of ${place} is held.`;
}

// The figures of a sweep's points, and the settings that tell the points apart.
import { count, percent, quantity } from './format.js';

const FIGURES = [
    { key: 'seconds', title: 'Latency', unit: 's' },
    { key: 'energy_joules', title: 'Energy', unit: 'J' },
    { key: 'area_mm2', title: 'Area', unit: 'mm²' },
    { key: 'cycles', title: 'Cycles', unit: '', show: count },
    { key: 'samples_per_second', title: 'Samples a second', unit: '' },
    { key: 'inputs_per_second', title: 'Inputs a second', unit: '' },
    { key: 'watts', title: 'Power', unit: 'W' },
    { key: 'mfu', title: 'MFU', unit: '%', show: percent },
    { key: 'dram_bytes', title: 'DRAM traffic', unit: 'B' },
];

export const [LATENCY, ENERGY, AREA] = FIGURES;

export function figureText(figure, point) {
    const value = point[figure.key];
    return figure.show?.(value) ?? quantity(value, figure.unit);
}

// An axis ends with a value "n/a" if some model or target lacks it. The others are those `given`.
function readAxis(axis, index) {
    const isLacked = ['dim', 'length', 'attribute'].includes(axis.kind) &&
        axis.values.at(-1).text === 'n/a';
    const given = isLacked ? axis.values.slice(0, -1) : axis.values;
    const isNumeric = given.every((value) => Number.isFinite(value.number));
    return { ...axis, index, given, isNumeric };
}

// Adds the axes that are `varied`, the points that are `done`, and the `figures` that those have.
export function readSweep(sweep) {
    sweep.axes = sweep.axes.map(readAxis);
    sweep.varied = sweep.axes.filter((axis) => axis.given.length > 1);
    sweep.done = sweep.points.filter((point) => point.status === 'ok');
    sweep.figures = FIGURES.filter(({ key }) =>
        sweep.done.some((point) => Number.isFinite(point[key]))
    );
    return sweep;
}

// `at` has an index into the values of every axis, as a point's does.
export function valueOn(axis, at) {
    return axis.values[at[axis.index]];
}

export function settingsText(axes, at) {
    return axes.map((axis) => `${axis.name} = ${valueOn(axis, at).text}`).join(', ');
}

export function lacks(point, axis) {
    return point.at[axis.index] === axis.given.length;
}

// The settings to start from: those of the first point that is done.
export function firstSettings({ axes, done }) {
    return axes.map((axis) => lacks(done[0], axis) ? 0 : done[0].at[axis.index]);
}

// A point that lacks an axis is at all its values.
export function pointsAt(points, axes, at) {
    const isAt = (point, axis) => point.at[axis.index] === at[axis.index] || lacks(point, axis);
    return points.filter((point) => axes.every((axis) => isAt(point, axis)));
}

export function pointTip(sweep, point, figures, others = 0) {
    const results = point.status === 'ok'
        ? [
            ...[...new Set(figures)].map((figure) => [figure.title, figureText(figure, point)]),
            ['Bound', point.bound],
        ]
        : [];
    return {
        title: `Point ${point.point}${point.pareto ? ', on the Pareto front' : ''}`,
        facts: [
            ...sweep.varied.map((axis) => [axis.name, valueOn(axis, point.at).text]),
            ...results,
        ],
        note: point.reason ?? (others > 0 && `And ${count(others)} more at this place.`),
        open: () => sweep.open(point),
    };
}

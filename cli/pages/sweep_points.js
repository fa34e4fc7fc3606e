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

// Gives each axis its `index` and `isNumeric`, and each value its `label`. Adds the axes that are
// `varied`, the points that are `done`, and the `figures` that any of those has.
export function readSweep(sweep) {
    sweep.axes.forEach((axis, index) => {
        axis.index = index;
        axis.isNumeric = axis.values.every((value) => Number.isFinite(value.number));
        for (const value of axis.values) {
            value.label = axis.isNumeric && axis.unit
                ? quantity(value.number, axis.unit, 5)
                : value.text;
        }
    });
    sweep.varied = sweep.axes.filter((axis) => axis.values.length > 1);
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
    return axes.map((axis) => `${axis.name} = ${valueOn(axis, at).label}`).join(', ');
}

export function pointsAt(points, axes, at) {
    return points.filter((point) => axes.every(({ index }) => point.at[index] === at[index]));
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
            ...sweep.varied.map((axis) => [axis.name, valueOn(axis, point.at).label]),
            ...results,
        ],
        note: point.reason ?? (others > 0 && `And ${count(others)} more at this place.`),
        open: () => sweep.open(point),
    };
}

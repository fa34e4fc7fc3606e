// The page of `kiln sweep --html`.
import { chartSet } from './chart.js';
import { withData } from './data.js';
import { caveats, fill, masthead, note, panel } from './dom.js';
import { count, plural } from './format.js';
import { curvesPanel } from './sweep_curves.js';
import { paretoPanels } from './sweep_pareto.js';
import { readSweep } from './sweep_points.js';
import { pointTable } from './sweep_tables.js';

const MOST_LISTED = 6;

function axisSummary({ values }) {
    const labels = values.map((value) => value.label);
    return labels.length <= MOST_LISTED
        ? labels.join(', ')
        : `${count(labels.length)} values, ${labels[0]} to ${labels.at(-1)}`;
}

function pointSummary({ points, done, point_count: all }) {
    const failed = points.length - done.length;
    return count(points.length) + (points.length < all ? ` of the sweep's ${count(all)}` : '') +
        (failed ? `, of which ${count(failed)} failed` : '');
}

function sweepAssumptions({ done }) {
    const bySentence = Map.groupBy(done.flatMap((point) => point.assumptions), String);
    return [...bySentence].map(([sentence, uses]) =>
        `${sentence} (at ${plural(uses.length, 'point')})`
    );
}

function sweepCaption({ axes }, assumptions) {
    const held = axes.filter((axis) => axis.values.length === 1);
    return [
        'Simulated by Kiln',
        ...held.map((axis) => `${axis.name}: ${axis.values[0].label}`),
        ...assumptions.length ? [`Assumptions: ${assumptions.length}`] : [],
    ].join('. ') +
        '. Areas are rough estimates.';
}

withData((data) => {
    const sweep = readSweep(data);
    const assumptions = sweepAssumptions(sweep);
    const table = pointTable(sweep);
    const charts = chartSet(sweepCaption(sweep, assumptions));
    sweep.open = (point) => table.reveal(point);
    const conditions = [
        ...sweep.axes.map((axis) => [axis.name, axisSummary(axis)]),
        ['points', pointSummary(sweep)],
    ];
    const why = sweep.points.length
        ? 'Every point failed. The table has the reasons.'
        : 'This page has no points.';
    fill(document.querySelector('main'), [
        masthead('sweep', axisSummary(sweep.axes[0]), conditions),
        caveats('Assumptions', assumptions),
        sweep.done.length
            ? [curvesPanel(sweep, charts), paretoPanels(sweep, charts)]
            : panel({ id: 'nothing', title: 'Nothing to plot' }, note(why)),
        table.panel,
    ]);
    charts.fit();
});

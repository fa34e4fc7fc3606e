// The page of `kiln sweep --html`.
import { chartSet } from './chart.js';
import { briefList, caption, masthead, moreAssumptions } from './conditions.js';
import { withData } from './data.js';
import { fill, note, panel } from './dom.js';
import { count, plural } from './format.js';
import { curvesPanel } from './sweep_curves.js';
import { paretoPanels } from './sweep_pareto.js';
import { readSweep } from './sweep_points.js';
import { pointTable } from './sweep_tables.js';

const MOST_LISTED = 6;

function axisSummary({ given }) {
    const texts = given.map((value) => value.text);
    return texts.length <= MOST_LISTED
        ? texts.join(', ')
        : `${count(texts.length)} values, ${texts[0]} to ${texts.at(-1)}`;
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

function sweepPanels(sweep, charts) {
    if (sweep.done.length) return [curvesPanel(sweep, charts), paretoPanels(sweep, charts)];
    const why = sweep.points.length
        ? 'Every point failed, for the reasons below.'
        : 'There are no points.';
    return panel({ id: 'nothing', title: 'Nothing to plot' }, note(why));
}

withData((data) => {
    const sweep = readSweep(data);
    const assumptions = sweepAssumptions(sweep);
    const conditions = (axes) => [
        ...axes.map((axis) => [axis.name, axisSummary(axis)]),
        ['assumptions', briefList(assumptions) || 'none'],
    ];
    const held = sweep.axes.filter((axis) => !sweep.varied.includes(axis));
    const charts = chartSet(caption([...conditions(held), ['areas', 'rough estimates']]));
    const table = pointTable(sweep);
    sweep.open = (point) => table.reveal(point);
    const [models, ...others] = sweep.axes;
    fill(document.querySelector('main'), [
        masthead('sweep', axisSummary(models), [...conditions(others), [
            'points',
            pointSummary(sweep),
        ]]),
        moreAssumptions(assumptions),
        sweepPanels(sweep, charts),
        table.panel,
    ]);
    charts.fit();
});

// The tables of a sweep's points.
import { button, facts, html } from './dom.js';
import { boundLabel } from './palette.js';
import { figureText, settingsText, valueOn } from './sweep_points.js';
import { Table } from './table.js';

function axisColumn(axis) {
    return {
        title: axis.name,
        value: (point) => valueOn(axis, point.at)[axis.isNumeric ? 'number' : 'text'],
        show: (_, point) => valueOn(axis, point.at).text,
        isText: !axis.isNumeric,
    };
}

function resultColumns(sweep) {
    const figureColumn = (figure) => ({
        title: figure.title,
        value: (point) => point[figure.key],
        show: (_, point) => figureText(figure, point),
    });
    // The table is wide, and a point's row opens to all of its figures.
    const brief = sweep.figures.filter(({ key }) => !['cycles', 'inputs_per_second'].includes(key));
    return [
        ...brief.map(figureColumn),
        sweep.done.length > 0 &&
        { title: 'Bound', value: (point) => point.bound, show: boundLabel, isText: true },
    ];
}

function outcome(point) {
    return point.status === 'ok'
        ? (point.pareto ? 'on the front' : null)
        : `failed: ${point.reason}`;
}

function pointDetail(sweep, point) {
    const part = (title, content) => html('div', {}, html('h3', {}, title), content);
    const assumptions = (point.assumptions ?? []).map((sentence) => html('li', {}, sentence));
    return html('div', { class: 'parts' }, [
        part(
            'Settings',
            facts(sweep.axes.map((axis) => [axis.name, valueOn(axis, point.at).text])),
        ),
        point.status === 'ok'
            ? part(
                'Figures',
                facts(sweep.figures.map((figure) => [figure.title, figureText(figure, point)])),
            )
            : part('Why it failed', html('p', { class: 'reason' }, point.reason)),
        assumptions.length > 0 && part('Assumptions', html('ul', {}, assumptions)),
    ]);
}

export function pointTable(sweep) {
    const show = (text, point) => html('div', { class: point.status !== 'ok' && 'failed' }, text);
    return new Table({
        id: 'points',
        title: 'All points',
        noun: 'point',
        rows: sweep.points,
        columns: [
            { title: 'Point', value: (point) => point.point, isText: true, opens: true },
            ...sweep.varied.map(axisColumn),
            ...resultColumns(sweep),
            { title: 'Outcome', value: outcome, show, isText: true, class: 'name' },
        ],
        sort: { title: 'Point', descending: false },
        search: (point) =>
            `${settingsText(sweep.varied, point.at)} ${point.bound ?? ''} ${outcome(point) ?? ''}`,
        detail: (point) => pointDetail(sweep, point),
    });
}

export function frontTable(sweep, axes, rows) {
    const link = (number, point) => button(number, () => sweep.open(point), { class: 'link' });
    return new Table({
        id: 'front',
        title: 'Points on that front',
        noun: 'point',
        rows,
        pageSize: 10,
        columns: [
            { title: 'Point', value: (point) => point.point, show: link, isText: true },
            ...axes.map(axisColumn),
            ...resultColumns(sweep),
        ],
        sort: { title: 'Latency', descending: false },
    });
}

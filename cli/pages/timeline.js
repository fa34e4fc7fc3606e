// The timeline: the kernel that each cycle is charged to, and under it how busy each unit is.
import { menu, svg } from './dom.js';
import { percent } from './format.js';
import { kernelTip } from './kernel_tip.js';
import { box, rule, X_AXIS_HEIGHT } from './marks.js';
import { boundColour, boundLegend, BUSY, GREY, INK, ORANGE, SKY, WASH } from './palette.js';
import { label, shorten, widest } from './text.js';
import { kernelSpans, TimeFrame } from './time_view.js';

const OVERLAP = '#f0d030';
const KERNELS_HEIGHT = 22;
const GAP = 6;

// Cuts a unit's slices where the charged kernel changes. Work for any other kernel is overlap.
function markOverlap(spans, charged) {
    const pieces = [];
    let i = 0;
    for (const span of spans) {
        for (let start = span.start; start < span.end;) {
            while (i < charged.length && charged[i].end <= start) i++;
            const owner = charged[i]?.start <= start ? charged[i] : null;
            const end = Math.min(span.end, owner?.end ?? charged[i]?.start ?? Infinity);
            const overlaps = Boolean(span.kernel && owner?.kernel) && span.kernel !== owner.kernel;
            pieces.push({ ...span, start, end, overlaps });
            start = end;
        }
    }
    return pieces;
}

// One track for each name, whatever its group.
function mergeGroups(units) {
    const byKind = Map.groupBy(units, (unit) => unit.kind);
    return [...byKind].map(([name, tracks]) => ({
        name,
        spans: tracks.flatMap((track) => track.spans),
    }));
}

// The `charged` spans, the tracks of the `units`, and those `merged` if they are in several groups.
function readTimeline({ timeline, kernels }) {
    const spansOf = (track) =>
        track.slices.map(([start, length, busy, kernel]) => (
            { start, end: start + length, busy: busy / length, kernel: kernels[kernel] }
        ));
    const [first, ...rest] = timeline.tracks;
    const charged = first ? spansOf(first) : [];
    const hasGroups = new Set(rest.map((track) => track.group).filter(Boolean)).size > 1;
    const units = rest.map((track) => ({
        name: hasGroups ? `${track.group} ${track.name}`.trim() : track.name,
        kind: track.name,
        spans: markOverlap(spansOf(track), charged),
    }));
    return { charged, units, merged: hasGroups && mergeGroups(units) };
}

// The kernel of each column, or null where cycles go to none. A slice of a long program may stand
// for several kernels, and then their own spans decide.
function chargedKernels(frame, charged, kernels) {
    const running = frame.heaviest(kernelSpans(kernels));
    return frame.heaviest(charged).map((span, column) =>
        span?.kernel ?? running[column]?.kernel ?? null
    );
}

function drawKernelTrack(frame, owners, bottom) {
    const runs = frame.runs(owners);
    const blocks = runs.map(({ x, width, value: kernel }) => {
        const colour = kernel ? boundColour(kernel.bound) : WASH;
        const ink = [ORANGE, SKY, GREY].includes(colour) ? INK : 'white';
        const name = kernel && width > 64 && shorten(kernel.name, width - 8);
        return [
            box(x, 0, width > 3 ? width - 1 : width, KERNELS_HEIGHT, colour),
            name && label(x + 4, KERNELS_HEIGHT / 2, name, 'start', { fill: ink }),
        ];
    });
    const edge = ({ x }) =>
        rule(x - 0.5, KERNELS_HEIGHT, x - 0.5, bottom, 'white', { 'stroke-opacity': 0.4 });
    const edges = runs.filter((run) => run.width > 12 && run.x > frame.left).map(edge);
    const name = label(frame.left - 8, KERNELS_HEIGHT / 2, 'kernels', 'end');
    return svg('g', { class: 'track', 'shape-rendering': 'crispEdges' }, name, blocks, edges);
}

function unitLoad(frame, spans) {
    const busy = new Float64Array(frame.columns);
    const own = new Float64Array(frame.columns);
    for (const span of spans) {
        frame.cover(span.start, span.end, (column, share) => {
            busy[column] += share * span.busy;
            own[column] += span.overlaps ? 0 : share * span.busy;
        });
    }
    return { busy, own, owners: frame.heaviest(spans, (span, share) => share * span.busy) };
}

// A merged track may be busy several times over, and is then full.
function drawUnitTrack(frame, name, { busy, own }, top, height) {
    const scaled = (shares) =>
        shares.map((share, i) => share && Math.max(0.5, height * share / Math.max(1, busy[i])));
    return svg(
        'g',
        { class: 'track' },
        label(frame.left - 8, top + height / 2, shorten(name, frame.left - 8), 'end'),
        box(frame.left, top, frame.columns, height, WASH),
        frame.area(scaled(busy), top + height, OVERLAP, { class: 'overlap' }),
        frame.area(scaled(own), top + height, BUSY),
    );
}

function drawTimeline(profile, charged, units, view, width) {
    const frame = new TimeFrame(view, width);
    const owners = chargedKernels(frame, charged, profile.kernels);
    const step = units.length > 16 ? 14 : units.length > 9 ? 19 : 26;
    const top = KERNELS_HEIGHT + GAP;
    const bottom = top + step * units.length;
    const loads = units.map((unit) => unitLoad(frame, unit.spans));
    const explain = (column, y) => {
        const i = Math.min(Math.floor((y - top) / step), units.length - 1);
        const load = loads[i];
        const kernel = load ? load.owners[column]?.kernel : owners[column];
        const more = load ? [[`${units[i].name} is busy`, percent(load.busy[column])]] : [];
        if (kernel) return kernelTip(profile, kernel, more);
        return load?.busy[column] ? { title: 'Several kernels, or none', facts: more } : null;
    };
    const tracks = units.map((unit, i) =>
        drawUnitTrack(frame, unit.name, loads[i], top + step * i, step - 3)
    );
    const hasOverlap = units.some((unit) => unit.spans.some((span) => span.overlaps));
    const bounds = boundLegend(profile.kernels);
    return {
        height: bottom + X_AXIS_HEIGHT,
        nodes: [
            tracks,
            drawKernelTrack(frame, owners, bottom),
            frame.drawAxis(0, bottom, null),
            frame.sheet(0, bottom, explain),
        ],
        legend: [
            ...bounds.length ? [{ text: 'Kernel bound by' }, ...bounds] : [],
            { text: 'Unit' },
            { text: 'busy', colour: BUSY },
            ...hasOverlap ? [{ text: 'overlap: busy for another kernel', colour: OVERLAP }] : [],
        ],
    };
}

// A wafer's groups of tracks are only lanes to draw in, so they start merged.
export function timelineChart(profile, view) {
    const { charged, units, merged } = readTimeline(profile);
    const choices = [units, merged];
    let chosen;
    const choose = (i) => {
        chosen = choices[i];
        view.labelWidth = widest(chosen.map((unit) => unit.name));
        view.redraw();
    };
    const first = merged && profile.mesh ? 1 : 0;
    choose(first);
    return {
        id: 'timeline',
        title: 'Timeline',
        draw: (width) => drawTimeline(profile, charged, chosen, view, width),
        tools: [merged && menu('Tracks', ['separate', 'merged'], first, choose), view.buttons()],
        help: "A unit's track is as high as the unit is busy.",
        hint: 'Drag across a range to zoom, or click a kernel to open it.',
    };
}

// The roofline. A log scale has no place for a kernel that moves no bytes or does no operations,
// so those are in strips at its edges.
import { extent, quantity } from './format.js';
import { kernelTip } from './kernel_tip.js';
import { marker, plot, rule, thinned } from './marks.js';
import { boundColour, boundLegend, INK, MUTED } from './palette.js';
import { logAxis } from './scale.js';
import { label, labelRoom, textWidth } from './text.js';
import { explained } from './tooltip.js';

// Formats with one peak share a roof. The highest comes first.
function roofsOf(peaks) {
    const rates = [...new Set(Object.values(peaks))].filter((rate) => rate > 0).sort((a, b) =>
        b - a
    );
    const names = (rate) => Object.keys(peaks).filter((name) => peaks[name] === rate).join(', ');
    return rates.map((rate) => ({ rate, text: `${names(rate)}: ${quantity(rate, 'OP/s')}` }));
}

function positiveExtent(values) {
    const positive = values.filter((value) => value > 0 && Number.isFinite(value));
    return extent(positive.length ? positive : [1]);
}

// They cover the points, and the corner of each roof with room to either side.
function rooflineAxes(roofline, roofs, points) {
    const corners = roofs.map((roof) => roof.rate / roofline.bytes_per_second);
    const intensities = points.map((point) => point.intensity);
    const [least, most] = positiveExtent([
        ...intensities,
        ...corners.flatMap((at) => [at / 4, at]),
    ]);
    const [slowest, fastest] = positiveExtent([...points, ...roofs].map((each) => each.rate));
    return [{
        ...logAxis([least, most * 3], ''),
        title: `Operations per byte ${
            roofline.memory === 'dram' ? 'of DRAM traffic' : 'on the links'
        }`,
        strip: intensities.includes(null) && 'no bytes',
    }, {
        ...logAxis([Math.min(slowest, fastest / 10), fastest * 1.2], 'OP/s'),
        title: roofline.per_core ? 'Performance of one core' : 'Performance',
        strip: points.some((point) => !point.rate) && 'none',
    }];
}

// The sloping roof. Its label lies along it, where the points are farthest.
function memoryRoof({ memory, bytes_per_second: bandwidth }, top, { x, y }, [across, up], marks) {
    const from = Math.max(across.min, up.min / bandwidth);
    const to = top / bandwidth;
    const [x1, y1, x2, y2] = [x(from), y(from * bandwidth), x(to), y(top)];
    const text = `${memory === 'dram' ? 'DRAM' : 'Links'}: ${quantity(bandwidth, 'B/s')}`;
    const angle = Math.atan2(y2 - y1, x2 - x1) * 180 / Math.PI;
    const places = [0.5, 0.65, 0.35].map((
        share,
    ) => [x1 + share * (x2 - x1), y1 + share * (y2 - y1)]);
    const room = (at) =>
        Math.min(60, ...marks.map((mark) => Math.hypot(mark.x - at[0], mark.y - at[1])));
    const [place] = places.sort((a, b) => room(b) - room(a));
    const transform = `translate(${place.map(Math.round)}) rotate(${angle.toFixed(1)})`;
    return [
        rule(x1, y1, x2, y2, INK, { 'stroke-width': 1.5 }),
        label(0, -12, text, 'middle', { transform, class: 'roof' }),
    ];
}

// A label goes where no point or other label is, above its roof if it can.
function computeRoof({ rate, text }, start, end, y, room) {
    const at = y(rate);
    const width = textWidth(text);
    const lefts = [];
    for (let left = end - width - 4; left > start; left -= 12) lefts.push(left);
    const places = [-9, 10].flatMap((dy) => lefts.map((left) => [left, at + dy]));
    return room.place(text, places, { class: 'roof' });
}

function drawRoofs(roofline, roofs, frame, axes, marks) {
    const { area, x, y } = frame;
    const bandwidth = roofline.bytes_per_second;
    const room = labelRoom({ ...area, top: 0 });
    const bare = labelRoom({ ...area, top: 0 });
    marks.forEach((mark) => room.reserve(mark.x, mark.y, mark.r));
    const start = (roof) => bandwidth > 0 ? x(roof.rate / bandwidth) : area.left;
    const lines = roofs.map((roof, i) =>
        rule(start(roof), y(roof.rate), area.right, y(roof.rate), i ? MUTED : INK, {
            'stroke-width': i ? 1 : 1.5,
        })
    );
    const labels = roofs.map((roof) =>
        computeRoof(roof, start(roof), area.right, y, room) ??
            computeRoof(roof, area.left, area.right, y, bare)
    );
    const slope = bandwidth > 0 && roofs.length > 0 &&
        memoryRoof(roofline, roofs[0].rate, frame, axes, marks);
    return { lines: [lines, slope], labels };
}

function rooflinePoint(profile, { kernel, x, y, r, rate, intensity, others }) {
    const more = [
        ['Operations per byte', quantity(intensity, '')],
        ['Performance', quantity(rate, 'OP/s')],
    ];
    const paint = { class: 'point', 'fill-opacity': 0.85, 'data-kernel': kernel.index };
    return explained(
        marker('circle', x, y, r, boundColour(kernel.bound), paint),
        () => kernelTip(profile, kernel, more, others),
    );
}

export function drawRoofline(profile, width) {
    const { roofline, kernels } = profile;
    const roofs = roofsOf(roofline.peaks);
    const points = kernels.toSorted((a, b) => b.cycles - a.cycles).map((kernel) => ({
        kernel,
        intensity: kernel.operations_per_byte,
        rate: kernel.operations_per_second / (roofline.per_core ? kernel.cores || 1 : 1),
    }));
    const axes = rooflineAxes(roofline, roofs, points);
    const height = Math.min(380, width * 1.1);
    const frame = plot(width, height, axes[0], axes[1]);
    const { area, x, y, stripX, stripY } = frame;
    const marks = thinned(points.map((point) => ({
        ...point,
        x: point.intensity === null ? stripX : Math.max(x(point.intensity), area.left + 12),
        y: point.rate ? y(point.rate) : stripY,
        r: 2.5 + 4.5 * Math.sqrt(point.kernel.cycles / (points[0].kernel.cycles || 1)),
    })));
    const { lines, labels } = drawRoofs(roofline, roofs, frame, axes, marks);
    const bounds = boundLegend(kernels).map((item) => ({ ...item, shape: 'circle' }));
    return {
        height,
        nodes: [frame.nodes, lines, marks.map((mark) => rooflinePoint(profile, mark)), labels],
        legend: bounds.length ? [{ text: 'Bound by' }, ...bounds] : [],
    };
}

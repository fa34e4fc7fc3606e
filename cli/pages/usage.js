// What the kernels hold as they run: memory, and on a SIMT machine the cores' room for warps.
import { svg } from './dom.js';
import { bytes, percent } from './format.js';
import { kernelTip } from './kernel_tip.js';
import { emptyChart, rule, X_AXIS_HEIGHT, yAxis } from './marks.js';
import { BLUE, GREEN, ORANGE, PINK, RED, SKY } from './palette.js';
import { linearAxis, projection, zeroAxis } from './scale.js';
import { label, LINE, textWidth, wrap } from './text.js';
import { kernelSpans, TimeFrame } from './time_view.js';

const MEMORY_HEIGHT = 100;

// A capacity this many times the peak would flatten the curve, so it is only written.
const FARTHEST_CAPACITY = 8;

export function memoryName({ conditions }, memory) {
    if (memory === 'scratchpad') {
        return { simt: 'shared memory', wafer: 'fullest core' }[conditions.family] ?? memory;
    }
    return { dram: 'DRAM', sram: 'shared SRAM' }[memory] ?? memory;
}

// Constants never change, and would dwarf the rest of DRAM. So unless its capacity is in sight,
// they are under the `floor`, and the curve shows what lies above.
function memoryScale(profile, memory) {
    const peak = profile.memory_bytes[memory];
    const capacity = profile.capacity_bytes[memory];
    const showsCapacity = capacity > 0 && capacity <= FARTHEST_CAPACITY * peak;
    const floor = memory === 'dram' && !showsCapacity ? profile.constant_bytes : 0;
    const axis = showsCapacity
        ? linearAxis(0, Math.max(capacity, peak), 'B', 3)
        : zeroAxis(peak - floor, 'B', 3);
    const use = capacity > 0 ? ` of ${bytes(capacity)} (${percent(peak / capacity)})` : '';
    const rest = floor ? `, with ${bytes(floor)} of constants that are not drawn` : '';
    const heading = `${memoryName(profile, memory)}: peak ${bytes(peak)}${use}${rest}`;
    return { axis, floor, heading, capacity: showsCapacity && capacity };
}

function drawMemory(profile, frame, memory, holders, top) {
    const { axis, floor, heading, capacity } = memoryScale(profile, memory);
    const { left, right, width } = frame;
    const start = left + textWidth(heading) > width ? 0 : left;
    const lines = wrap(heading, width - start);
    const area = { left, right, top: top + 18 + LINE * lines.length, bottom: top + MEMORY_HEIGHT };
    const y = projection(axis, area.bottom, area.top);
    const height = (span) => span ? area.bottom - y(span.kernel.memory_bytes[memory] - floor) : 0;
    const dashes = { 'stroke-dasharray': '5 3', 'stroke-width': 1.25 };
    return svg(
        'g',
        { class: 'memory' },
        lines.map((text, i) => label(start, top + 20 + LINE * i, text)),
        yAxis(axis, y, area),
        frame.area(holders.map(height), area.bottom, SKY),
        capacity && rule(left, y(capacity), right, y(capacity), RED, dashes),
    );
}

export function drawMemories(profile, view, width) {
    const memories = Object.keys(profile.memory_bytes).filter((name) =>
        profile.memory_bytes[name] > 0
    );
    const frame = new TimeFrame(view, width);
    const spans = kernelSpans(profile.kernels);
    if (!memories.length || !spans.length) return emptyChart(width, 'No kernel holds any memory.');
    const holders = memories.map((name) =>
        frame.heaviest(spans, (span) => span.kernel.memory_bytes[name])
    );
    const bottom = MEMORY_HEIGHT * memories.length;
    const hasCapacity = memories.some((name) => memoryScale(profile, name).capacity);
    const explain = (column, y) => {
        const i = Math.min(Math.floor(y / MEMORY_HEIGHT), memories.length - 1);
        const kernel = holders[i]?.[column]?.kernel;
        const name = memoryName(profile, memories[i]);
        return kernel &&
            kernelTip(profile, kernel, [[name, bytes(kernel.memory_bytes[memories[i]])]]);
    };
    return {
        height: bottom + X_AXIS_HEIGHT,
        nodes: [
            memories.map((name, i) =>
                drawMemory(profile, frame, name, holders[i], MEMORY_HEIGHT * i)
            ),
            frame.drawAxis(0, bottom, null),
            frame.sheet(0, bottom, explain),
        ],
        legend: [
            { text: 'in use', colour: SKY },
            ...hasCapacity ? [{ text: 'capacity', colour: RED, shape: 'dashes' }] : [],
        ],
    };
}

const OCCUPANCY_LIMITS = {
    registers: BLUE,
    shared: ORANGE,
    warps: GREEN,
    blocks: PINK,
};

export function drawOccupancy(profile, view, width) {
    const spans = kernelSpans(profile.kernels).filter((span) => span.kernel.launch);
    if (!spans.length) return emptyChart(width, 'No kernel was launched.');
    const frame = new TimeFrame(view, width);
    const { left, right } = frame;
    const top = 8;
    const bottom = 128;
    const kernels = frame.heaviest(spans).map((span) => span?.kernel);
    const axis = linearAxis(0, 1, '%', 4, 0.25);
    const y = projection(axis, bottom, top);
    const limits = Object.entries(OCCUPANCY_LIMITS)
        .filter(([limit]) => spans.some((span) => span.kernel.launch.occupancy_limit === limit));
    const areas = limits.map(([limit, colour]) => {
        const height = (launch) =>
            launch?.occupancy_limit === limit ? bottom - y(launch.occupancy) : 0;
        return frame.area(kernels.map((kernel) => height(kernel?.launch)), bottom, colour, {
            class: 'limit',
        });
    });
    const edges = frame.runs(kernels)
        .filter((run) => run.width > 5 && run.x > left)
        .map(({ x }) => rule(x, top, x, bottom, 'white'));
    const explain = (column) =>
        kernels[column] && kernelTip(profile, kernels[column], launchFacts(kernels[column].launch));
    return {
        height: bottom + X_AXIS_HEIGHT,
        nodes: [
            yAxis(axis, y, { left, right, top, bottom }),
            areas,
            edges,
            frame.drawAxis(top, bottom, null),
            frame.sheet(top, bottom, explain),
        ],
        legend: [{ text: 'Limited by' }, ...limits.map(([text, colour]) => ({ text, colour }))],
    };
}

export function launchFacts(launch) {
    return [
        ['Occupancy', percent(launch.occupancy)],
        ['Limited by', launch.occupancy_limit],
        ['Grid', launch.grid.join(' × ')],
        ['Threads of a block', launch.threads],
        ['Blocks on a core', launch.blocks_per_core],
        ['Registers of a thread', launch.registers],
        ['Shared by a block', bytes(launch.shared_bytes)],
    ];
}

// The page of `kiln profile --html`.
import { chartSet } from './chart.js';
import { withData } from './data.js';
import { briefList, caption, caveats, masthead, moreAssumptions } from './conditions.js';
import { facts, fill, html } from './dom.js';
import { meshPanels } from './floor_plan.js';
import { bytes, count, percent, quantity, sum } from './format.js';
import { bars, emptyChart } from './marks.js';
import { boundColour, BUSY } from './palette.js';
import { kernelTable, nodeTable } from './profile_tables.js';
import { drawRoofline } from './roofline.js';
import { TimeView } from './time_view.js';
import { timelineChart } from './timeline.js';
import { drawMemories, drawOccupancy, memoryName } from './usage.js';

function profileConditions(
    { conditions, assumptions, skipped, clock_hz: clock, macs_by_type: formats },
) {
    const { target, family, changes, precision, batch, dims, inputs } = conditions;
    const sizes = Object.entries(dims).filter(([name]) => name !== 'batch');
    return [
        ['Target', target === family ? target : `${target} (${family})`],
        ['Changes', changes.join(', ') || null],
        ['Clock', quantity(clock, 'Hz')],
        ['Precision', precision],
        ['Products in', Object.keys(formats).join(', ') || null],
        ['Options', conditions.options || null],
        ['Batch', batch],
        ['Dimensions', sizes.map(([name, size]) => `${name}=${size}`).join(', ') || null],
        [
            'Inputs',
            briefList(inputs.map(({ name, type, shape }) => `${name} ${type}[${shape}]`)) || null,
        ],
        ['Assumptions', briefList(assumptions) || 'none'],
        ['Nodes left out', skipped.length || null],
    ];
}

function profileSummary(profile) {
    const figure = (
        value,
        aside,
    ) => [html('strong', {}, value), html('span', { class: 'aside' }, aside)];
    const { samples_per_second: samples, system, generation } = profile;
    const shown = `on ${system?.chips}; the rest is of one${
        system?.stages > 1 ? ' in each stage' : ''
    }`;
    const isMesh = profile.roofline.memory === 'mesh';
    const memory = profile.memory_bytes.dram > 0 ? 'dram' : 'scratchpad';
    const capacity = `${memoryName(profile, memory)}, of ${bytes(profile.capacity_bytes[memory])}`;
    const traffic = isMesh
        ? 'of the busiest link'
        : `${quantity(profile.dram_bytes_per_second, 'B/s')} of DRAM traffic`;
    return facts(
        [
            ['Latency', figure(quantity(profile.seconds, 's'), `${count(profile.cycles)} cycles`)],
            [
                'Throughput',
                figure(
                    quantity(samples ?? profile.inputs_per_second, ''),
                    `${samples ? 'samples' : 'inputs'} a second`,
                ),
            ],
            [
                'MFU',
                figure(
                    percent(profile.mfu),
                    profile.macs
                        ? `of ${quantity(profile.peak_operations_per_second, 'OP/s')}`
                        : 'no products',
                ),
            ],
            ['Bandwidth use', figure(percent(profile.bandwidth_use), traffic)],
            [
                'Energy',
                figure(
                    quantity(profile.energy_joules, 'J'),
                    `${quantity(profile.watts, 'W')} on average`,
                ),
            ],
            ['Peak memory', figure(bytes(profile.memory_bytes[memory]), capacity)],
            ['All chips', system ? figure(quantity(system.energy_joules, 'J'), shown) : null],
            [
                'Decoding',
                generation
                    ? figure(
                        quantity(generation.tokens_per_second, ''),
                        `tokens a second, at ${quantity(generation.joules_per_token, 'J')} each`,
                    )
                    : null,
            ],
        ],
        'summary',
    );
}

// Bars for the parts of a total, the greatest first.
function drawBreakdown(width, values, show, colour) {
    const parts = Object.entries(values).filter(([, value]) => value > 0).sort((a, b) =>
        b[1] - a[1]
    );
    const total = sum(parts, ([, value]) => value);
    const bar = ([name, value]) => ({
        name,
        value,
        colour: colour(name),
        text: `${show(value)} (${percent(value / total)})`,
    });
    return parts.length ? bars(width, parts.map(bar)) : emptyChart(width, 'None.');
}

function overviewPanels(profile, charts) {
    const roofline = charts.add({
        id: 'roofline',
        title: 'Roofline',
        span: 7,
        draw: (width) => drawRoofline(profile, width),
        help: 'A point is a kernel; the larger, the more cycles it takes.',
        hint: 'Click one to open it.',
    });
    const bounds = charts.add({
        id: 'bounds',
        title: 'Cycles, by what bounds them',
        span: 5,
        draw: (width) => drawBreakdown(width, profile.cycles_by_bound, count, boundColour),
    });
    const energy = charts.add({
        id: 'energy',
        title: 'Energy',
        span: 5,
        draw: (width) =>
            drawBreakdown(
                width,
                profile.joules_by_part,
                (joules) => quantity(joules, 'J'),
                () => BUSY,
            ),
    });
    return [roofline.panel, html('div', { class: 'stack span-5' }, bounds.panel, energy.panel)];
}

// These zoom together.
function timePanels(profile, charts) {
    const view = new TimeView(profile.cycles);
    const add = (spec) => view.charts.push(charts.add({ span: 12, ...spec }));
    add(timelineChart(profile, view));
    if (profile.conditions.family === 'simt') {
        add({
            id: 'occupancy',
            title: 'Occupancy',
            draw: (width) => drawOccupancy(profile, view, width),
            help: "The share of a core's warps that each kernel's blocks may fill.",
        });
    }
    add({
        id: 'memory',
        title: 'Memory in use',
        draw: (width) => drawMemories(profile, view, width),
    });
    return view.charts.map((chart) => chart.panel);
}

withData((profile) => {
    profile.kernels.forEach((kernel, index) => kernel.index = index);
    const kernels = kernelTable(profile);
    const conditions = profileConditions(profile);
    const charts = chartSet(caption([['Model', profile.title], ...conditions]));
    profile.open = (kernel) => kernels.reveal(kernel);
    const skipped = profile.skipped.map(({ node, operator, reason }) =>
        `${node} (${operator}): ${reason}`
    );
    fill(document.querySelector('main'), [
        masthead('profile', profile.title, conditions),
        moreAssumptions(profile.assumptions),
        caveats('Nodes left out', skipped),
        profileSummary(profile),
        overviewPanels(profile, charts),
        profile.mesh && meshPanels(profile, charts),
        timePanels(profile, charts),
        kernels.panel,
        profile.nodes.length > 0 && nodeTable(profile).panel,
    ]);
    charts.fit();
});

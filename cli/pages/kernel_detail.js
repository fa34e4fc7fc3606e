// What a kernel's row opens to. Its tiles are read from its IR (docs/ir.md).
import { facts, fill, html, note } from './dom.js';
import { placeFacts } from './floor_plan.js';
import { bytes, count, percent, quantity } from './format.js';
import { boundColour, BUSY } from './palette.js';
import { launchFacts, memoryName } from './usage.js';

export function meter(share, colour) {
    const style = { width: `${100 * (share || 0)}%`, background: colour };
    return [percent(share), html('span', { class: 'meter' }, html('span', { style }))];
}

function part(title, content, kind) {
    return html('div', { class: kind }, html('h3', {}, title), content);
}

function smallTable(titles, rows, firstNumber) {
    const line = (tag, cells) =>
        html(
            'tr',
            {},
            cells.map((cell, i) => html(tag, { class: i >= firstNumber && 'number' }, cell)),
        );
    return html('table', {}, line('th', titles), rows.map((cells) => line('td', cells)));
}

// An end or a step may depend on an outer loop, and then the turns are not a number.
function loopRows(ir) {
    const loops = [...ir.matchAll(/^( *)for (\w+), \w+ (\w+).*? to=(\S+) step=(\S+)/gm)];
    return loops.map(
        (
            [, indent, name, kind, end, step],
        ) => [
            indent.slice(loops[0][1].length) + name,
            kind,
            end,
            step,
            count(Math.ceil(end / step)),
        ],
    );
}

function bufferRows(ir) {
    const buffers = [...ir.matchAll(/^ *buffer (\$\d+) +(\w+) +(\w+)\[([^\]]*)\](.*)/gm)];
    return buffers.map(
        (
            [, name, memory, type, shape, rest],
        ) => [
            name,
            memory,
            type,
            shape.replaceAll(',', ' × '),
            rest.match(/copies=(\d+)/)?.[1] ?? 1,
        ],
    );
}

function listingParts({ ir, instructions }) {
    const loops = loopRows(ir);
    const buffers = bufferRows(ir);
    const listing = (text, kind) => html('pre', { class: kind, tabindex: 0 }, text);
    const loopTable = loops.length
        ? smallTable(['Loop', 'Kind', 'Extent', 'Tile', 'Turns'], loops, 2)
        : note('One tile, with no loop.');
    const bufferTable = buffers.length
        ? smallTable(['Buffer', 'Memory', 'Type', 'Shape', 'Copies'], buffers, 4)
        : note('None.');
    const tiles = [
        part('Tiles', loopTable, 'half loops'),
        part('Buffers', bufferTable, 'half buffers'),
        part('Tile IR', listing(ir, 'ir'), 'whole'),
    ];
    return [
        ir ? tiles : part(
            'Tile IR',
            note('The program does not hold it. Profile the model to see it.'),
            'whole',
        ),
        part('Instructions', listing(instructions, 'instructions'), 'whole'),
    ];
}

function stallFacts(kernel) {
    return Object.entries(kernel.cycles_by_bound)
        .sort((a, b) => b[1] - a[1])
        .map((
            [bound, cycles],
        ) => [
            bound === kernel.bound ? `Bound by ${bound}` : `Stalled on ${bound}`,
            meter(cycles / kernel.cycles, boundColour(bound)),
        ]);
}

function busyFacts(kernel) {
    const keys = Object.keys(kernel).filter((key) =>
        key.endsWith('_busy_cycles') && kernel[key] > 0
    );
    return keys.map((key) => [key.split('_')[0], meter(kernel[key] / kernel.active_cycles, BUSY)]);
}

function resourceFacts(profile, kernel) {
    const memories = Object.entries(kernel.memory_bytes ?? {}).filter(([, size]) => size > 0);
    return [
        ['Time', quantity(kernel.seconds, 's')],
        ['Instructions', count(kernel.instructions)],
        ...memories.map(([memory, size]) => [`In ${memoryName(profile, memory)}`, bytes(size)]),
        ...kernel.launch ? launchFacts(kernel.launch) : [],
        ...kernel.rectangle ? placeFacts(kernel) : [],
    ];
}

export function kernelDetail(profile, listings, kernel) {
    const nodes = kernel.nodes.map((name, i) =>
        html('li', {}, name, ' ', html('span', { class: 'aside' }, kernel.operators[i]))
    );
    const figures = [
        part('Nodes', nodes.length ? html('ul', {}, nodes) : note("None of the model's."), 'nodes'),
        part('Cycles', facts(stallFacts(kernel)), 'stalls'),
        part('Busy', facts(busyFacts(kernel))),
        part('Resources', facts(resourceFacts(profile, kernel))),
    ];
    const detail = html('div', { class: 'parts' }, figures);
    if (listings.has(kernel.index)) {
        listings.load(kernel.index).then((listing) => fill(detail, figures, listingParts(listing)));
    } else if (kernel.index !== null) {
        detail.append(part('Listings', note('Left out, to keep the page under 10 MB.'), 'whole'));
    }
    return detail;
}

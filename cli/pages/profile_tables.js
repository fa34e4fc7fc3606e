// The tables of a profile's kernels, and of its model's nodes.
import { openListings } from './data.js';
import { button, html, note } from './dom.js';
import { bytes, count, percent, plural, quantity, sum } from './format.js';
import { kernelDetail, meter } from './kernel_detail.js';
import { boundColour, boundLabel } from './palette.js';
import { Table } from './table.js';

const MOST_LINKS = 6;

function summedColumn(title, key, show, help) {
    const value = (row) => row[key];
    return { title, help, value, show, total: (rows) => show(sum(rows, value)) };
}

function totalLabel(rows) {
    return `Total of ${plural(rows.length, 'row')}`;
}

function operatorSummary(operators) {
    const names = [...new Set(operators.filter(Boolean))];
    return names.slice(0, 4).join(', ') + (names.length > 4 ? ', …' : '');
}

function kernelColumns(profile) {
    const { family } = profile.conditions;
    const share = (kernel) => kernel.cycles / profile.cycles;
    const name = (
        text,
        kernel,
    ) => [text, ' ', html('span', { class: 'aside' }, operatorSummary(kernel.operators))];
    const hasAny = (key) => profile.kernels.some((kernel) => kernel[key] > 0);
    return [
        { title: '#', value: (kernel) => kernel.index, isText: true, class: 'number' },
        {
            title: 'Kernel',
            value: (kernel) => kernel.name,
            show: name,
            isText: true,
            class: 'name',
            opens: true,
            total: totalLabel,
        },
        { title: 'Bound', value: (kernel) => kernel.bound, show: boundLabel, isText: true },
        summedColumn('Cycles', 'cycles', count, 'Each cycle is charged to one kernel'),
        {
            title: 'Share',
            value: share,
            show: (value, kernel) => meter(value, boundColour(kernel.bound)),
            total: (rows) => meter(sum(rows, share), 'gray'),
        },
        hasAny('overlap_cycles') &&
        summedColumn(
            'Overlap',
            'overlap_cycles',
            count,
            'Further cycles for which it ran while another kernel was charged',
        ),
        summedColumn('MACs', 'macs', count, 'Useful multiply-adds'),
        { title: 'MFU', value: (kernel) => kernel.mfu, show: percent },
        {
            title: 'Op/byte',
            help: 'Arithmetic intensity',
            value: (kernel) => kernel.operations_per_byte,
            show: (value) => quantity(value, ''),
        },
        (family !== 'wafer' || hasAny('dram_bytes')) && summedColumn('DRAM', 'dram_bytes', bytes),
        family === 'wafer' && summedColumn('Mesh', 'mesh_bytes', bytes),
        family === 'wafer' && { title: 'Cores', value: (kernel) => kernel.cores, show: count },
        family === 'simt' &&
        { title: 'Occupancy', value: (kernel) => kernel.launch?.occupancy, show: percent },
        summedColumn('Energy', 'energy_joules', (joules) => quantity(joules, 'J')),
    ];
}

export function kernelTable(profile) {
    const listings = openListings();
    const outside = profile.outside_kernels && {
        ...profile.outside_kernels,
        index: null,
        name: '(outside any kernel)',
        nodes: [],
        operators: [],
    };
    const leftOut = `To stay under 10 MB, the page leaves out the IR and instructions of its ` +
        `${plural(listings.leftOut, 'cheapest kernel')}. kiln disasm and --dump-ir have all.`;
    return new Table({
        id: 'kernels',
        title: 'Kernels',
        noun: 'kernel',
        rows: outside ? [...profile.kernels, outside] : profile.kernels,
        columns: kernelColumns(profile),
        sort: { title: 'Cycles', descending: true },
        search: (kernel) =>
            [kernel.name, kernel.bound, kernel.operators.join(' '), kernel.nodes.join(' ')]
                .join(' '),
        detail: (kernel) => kernelDetail(profile, listings, kernel),
        foot: listings.leftOut > 0 && note(leftOut),
    });
}

const FATES = {
    computed: 'a kernel is named for it',
    fused: "computed in another node's kernel",
    view: 'only rearranges, and is read in place',
    folded: 'computed when compiling',
    removed: 'simplified away',
    expanded: 'its inner nodes are listed',
    unused: 'no output depends on it',
    skipped: 'left out of the profile',
};

function kernelLinks(profile, indices) {
    const link = (index) => {
        const kernel = profile.kernels[index];
        return button(index, () => profile.open(kernel), { class: 'link', title: kernel.name });
    };
    const rest = indices.length - MOST_LINKS;
    return [indices.slice(0, MOST_LINKS).map(link), rest > 0 && `and ${count(rest)} more`];
}

export function nodeTable(profile) {
    const nodes = profile.nodes.map((node, index) => ({ ...node, index }));
    const tally = Object.entries(FATES).flatMap(([fate, meaning]) => {
        const number = nodes.filter((node) => node.fate === fate).length;
        return number ? [`${fate} (${count(number)}): ${meaning}`] : [];
    });
    const fate = (
        text,
        node,
    ) => [text, node.pass && html('span', { class: 'aside' }, ` by ${node.pass}`)];
    return new Table({
        id: 'nodes',
        title: "The model's nodes",
        noun: 'node',
        rows: nodes,
        pageSize: 25,
        columns: [
            { title: '#', value: (node) => node.index, isText: true, class: 'number' },
            {
                title: 'Node',
                value: (node) => node.name,
                isText: true,
                class: 'name',
                total: totalLabel,
            },
            { title: 'Operator', value: (node) => node.operator, isText: true },
            { title: 'Fate', value: (node) => node.fate, show: fate, isText: true },
            {
                title: 'Kernels',
                value: (node) => node.kernels[0],
                show: (_, node) => kernelLinks(profile, node.kernels),
                isText: true,
            },
            summedColumn('Cycles', 'cycles', count),
        ],
        sort: { title: '#', descending: false },
        search: (node) => `${node.name} ${node.operator} ${node.fate} ${node.pass ?? ''}`,
        foot: note(tally.join(' · ')),
    });
}

// A chart in its panel. It is drawn again when its width changes, and to be saved.
//
// Charts are styled only by attributes, so a saved one needs no style sheet.
import { button, fill, html, note, panel, svg } from './dom.js';
import { box, legend } from './marks.js';
import { MUTED } from './palette.js';
import { FONT, FONT_SIZE, label, LINE, shorten, wrap } from './text.js';
import { TOOLTIP_LISTENERS } from './tooltip.js';

const SAVED_MARGIN = 14;
const SAVED_TITLE_HEIGHT = 26;

function shifted(x, y, ...children) {
    return svg('g', { transform: `translate(${x} ${y})` }, children);
}

function canvas(width, height, attributes, ...children) {
    const font = { 'font-family': FONT, 'font-size': FONT_SIZE };
    const viewBox = `0 0 ${Math.ceil(width)} ${Math.ceil(height)}`;
    const size = { width: Math.ceil(width), height: Math.ceil(height), viewBox };
    return svg('svg', { ...size, ...font, ...attributes }, children);
}

function drawnWithLegend(draw, width) {
    const drawing = draw(width);
    const key = legend(drawing.legend ?? [], width);
    const nodes = [key.node, shifted(0, key.height, drawing.nodes)];
    return { ...drawing, nodes, height: key.height + drawing.height };
}

// Its width does not depend on the window's.
function standalone({ title, span, draw, help }, conditions) {
    const width = span > 8 ? 1000 : span > 5 ? 620 : 440;
    const drawing = drawnWithLegend(draw, width);
    const heading = drawing.title ?? title;
    const top = SAVED_TITLE_HEIGHT + drawing.height + 14;
    const lines = [help, ...drawing.captions ?? [], conditions].filter(Boolean).flatMap((text) =>
        wrap(text, width)
    );
    const [outerWidth, outerHeight] = [width, top + LINE * lines.length - 8].map((size) =>
        Math.ceil(size + 2 * SAVED_MARGIN)
    );
    const content = [
        label(0, 8, shorten(heading, width * 0.75), 'start', {
            'font-size': 14,
            'font-weight': 'bold',
        }),
        shifted(0, SAVED_TITLE_HEIGHT, drawing.nodes),
        lines.map((text, i) => label(0, top + LINE * i, text, 'start', { fill: MUTED })),
    ];
    return canvas(
        outerWidth,
        outerHeight,
        {},
        svg('title', {}, heading),
        box(0, 0, outerWidth, outerHeight, 'white'),
        shifted(SAVED_MARGIN, SAVED_MARGIN, content),
    );
}

function download(name, root) {
    const text = `<?xml version="1.0" encoding="UTF-8"?>\n${
        new XMLSerializer().serializeToString(root)
    }\n`;
    const href = URL.createObjectURL(new Blob([text], { type: 'image/svg+xml' }));
    html('a', { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// The charts of one page. `conditions` is the sentence at the foot of each saved one.
export function chartSet(conditions) {
    const charts = [];
    const observer = new ResizeObserver(() => requestAnimationFrame(fit));

    // Draws those whose width has changed. Call it once the panels are in the document.
    function fit() {
        const stale = charts.filter((chart) => chart.holder.clientWidth !== chart.width);
        stale.forEach((chart) => chart.width = chart.holder.clientWidth);
        stale.forEach((chart) => chart.redraw());
    }

    // `spec` is that of a panel, with:
    //   draw(width)   returns {nodes, height}, and perhaps a `legend`, and a `title` and `captions`
    //                 for the saved file
    //   controls      what stands above the chart
    //   help, hint    sentences under it, on how to read it and to work it; the first is saved too
    function add(spec) {
        const save = () => download(`${spec.id}.svg`, standalone(spec, conditions));
        const tools = [spec.tools, button('Save SVG', save, { class: 'save' })];
        const chart = { holder: html('div', { class: 'chart' }), width: 0 };
        chart.panel = panel(
            { ...spec, tools },
            spec.controls,
            chart.holder,
            spec.help && note(`${spec.help} ${spec.hint ?? ''}`),
        );
        chart.redraw = () => {
            const width = Math.max(chart.width, 280);
            const { nodes, height } = drawnWithLegend(spec.draw, width);
            const attributes = { role: 'img', 'aria-label': spec.title, ...TOOLTIP_LISTENERS };
            fill(chart.holder, canvas(width, height, attributes, nodes));
        };
        charts.push(chart);
        observer.observe(chart.holder);
        return chart;
    }

    return { add, fit };
}

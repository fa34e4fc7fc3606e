// The one tooltip, and clicks on the marks of charts.
import { facts, fill, html, note } from './dom.js';
import { clamp } from './format.js';

const explainers = new WeakMap();

// `explain(x, y)` gets the pointer's place in the node's coordinates. It returns null, or
// {title, facts, note, open}, where `open` is what a click does.
export function explained(node, explain) {
    explainers.set(node, explain);
    return node;
}

export function pointerIn(node, event) {
    return new DOMPoint(event.clientX, event.clientY)
        .matrixTransform(node.getScreenCTM().inverse());
}

function explanationAt(event) {
    const explain = explainers.get(event.target);
    if (!explain) return null;
    const { x, y } = pointerIn(event.target, event);
    return explain(x, y);
}

function hideTooltip() {
    document.getElementById('tooltip').hidden = true;
}

function showTooltip(event) {
    const tip = event.buttons ? null : explanationAt(event);
    event.currentTarget.classList.toggle('opens', Boolean(tip?.open));
    if (!tip) return hideTooltip();
    const box = document.getElementById('tooltip');
    fill(box, html('strong', {}, tip.title), facts(tip.facts ?? []), tip.note && note(tip.note));
    box.hidden = false;
    const { clientWidth, clientHeight } = document.documentElement;
    const fitsBelow = event.clientY + 16 + box.offsetHeight < clientHeight;
    box.style.left = `${clamp(event.clientX + 14, 4, clientWidth - box.offsetWidth - 4)}px`;
    box.style.top = `${event.clientY + (fitsBelow ? 16 : -box.offsetHeight - 10)}px`;
}

// Listeners for the root of a chart.
export const TOOLTIP_LISTENERS = {
    pointermove: showTooltip,
    pointerleave: hideTooltip,
    click: (event) => {
        hideTooltip();
        explanationAt(event)?.open?.();
    },
};

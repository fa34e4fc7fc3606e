// Colours that readers with any colour blindness can tell apart: mostly Okabe and Ito's, and
// ColorBrewer's ramp from yellow to blue.
import { html } from './dom.js';
import { clamp } from './format.js';

export const INK = '#1b1f24';
export const MUTED = '#59626d';
export const GRID = '#e6e9ed';
export const WASH = '#f3f5f7';
export const BLUE = '#0072b2';
export const ORANGE = '#e69f00';
export const GREEN = '#009e73';
export const RED = '#d55e00';
export const SKY = '#56b4e9';
export const PINK = '#cc79a7';
export const INDIGO = '#332288';
export const GREY = '#9aa1a9';
export const SERIES = [BLUE, ORANGE, GREEN, RED, SKY, PINK, INDIGO, GREY];
export const BUSY = '#5f7389';

// Those that share a colour belong to different families.
const BOUNDS = new Map([
    ['matrix', BLUE],
    ['vector', GREEN],
    ['dram', RED],
    ['sram', ORANGE],
    ['shared', ORANGE],
    ['mesh', ORANGE],
    ['dma', SKY],
    ['l2', SKY],
    ['io', SKY],
    ['issue', PINK],
    ['latency', GREY],
    ['launch', INDIGO],
    ['sync', '#882255'],
    ['imbalance', '#999933'],
    ['interconnect', '#44aa99'],
]);

export function boundColour(bound) {
    return BOUNDS.get(bound) ?? INK;
}

// The legend for the bounds that some kernels have.
export function boundLegend(kernels) {
    const present = new Set(kernels.map((kernel) => kernel.bound));
    const names = [...new Set([...BOUNDS.keys(), ...present])].filter((name) =>
        name && present.has(name)
    );
    return names.map((text) => ({ text, colour: boundColour(text) }));
}

export function boundLabel(bound) {
    const swatch = html('span', { class: 'swatch', style: { background: boundColour(bound) } });
    return bound ? [swatch, bound] : '–';
}

const SHADES = [[255, 255, 204], [161, 218, 180], [65, 182, 196], [34, 94, 168], [8, 29, 88]];

// From light at 0 to dark at 1.
export function ramp(share) {
    const at = clamp(share, 0, 1) * (SHADES.length - 1);
    const i = Math.min(Math.floor(at), SHADES.length - 2);
    const mix = (from, c) => Math.round(from + (at - i) * (SHADES[i + 1][c] - from));
    return `rgb(${SHADES[i].map(mix)})`;
}

// The range and the ticks of an axis. One is {min, max, log, ticks: [{value, text}]}.
import { extent, quantity } from './format.js';

// Enough for the ticks of a narrow range to differ.
const TICK_DIGITS = 12;

function ticked(values, unit) {
    return values.map((value) => ({ value, text: quantity(value, unit, TICK_DIGITS) }));
}

function multiples(min, max, step) {
    const first = Math.ceil(min / step - 1e-9);
    const last = Math.floor(max / step + 1e-9);
    return Array.from({ length: last - first + 1 }, (_, i) => Math.max(0, (first + i) * step));
}

// At least `least`: a power of two for bytes, and otherwise 1, 2 or 5 times a power of ten.
function roundStep(least, unit) {
    if (unit === 'B') return 2 ** Math.max(0, Math.ceil(Math.log2(least)));
    const decade = 10 ** Math.floor(Math.log10(least));
    return decade * [1, 2, 5, 10].find((factor) => factor * decade >= least * (1 - 1e-9));
}

// Exactly from `min` to `max`, with at most about `most` ticks.
export function linearAxis(min, max, unit, most = 6, leastStep = 0) {
    const step = Math.max(leastStep, roundStep((max - min) / most, unit));
    return { min, max, log: false, ticks: ticked(multiples(min, max, step), unit) };
}

// From zero to a round number at or above `max`.
export function zeroAxis(max, unit, most = 6) {
    const step = roundStep((max || 1) / most, unit);
    return linearAxis(0, Math.ceil((max || 1) / step - 1e-9) * step, unit, most, step);
}

// Covers positive `values`, with a margin.
export function logAxis(values, unit) {
    const [least, greatest] = extent(values);
    const margin = greatest > least ? (greatest / least) ** 0.06 : 2;
    const min = least / margin;
    const max = greatest * margin;
    const base = unit === 'B' ? 2 : 10;
    const [low, high] = [min, max].map((value) => Math.log(value) / Math.log(base));
    let ticks = [];
    for (let power = Math.floor(low); power <= high; power++) {
        if (power % Math.ceil((high - low) / 8) === 0) ticks.push(base ** power);
    }
    if (base === 10 && high - low < 2.5) {
        ticks = ticks.flatMap((value) => [value, 2 * value, 5 * value]);
    }
    ticks = ticks.filter((value) => value >= min && value <= max);
    if (ticks.length < 3) return { ...linearAxis(min, max, unit), log: true };
    return { min, max, log: true, ticks: ticked(ticks, unit) };
}

// Whether the values are positive, and the greatest is `ratio` times the least or more.
export function spans(values, ratio) {
    const [least, greatest] = extent(values);
    return least > 0 && greatest >= ratio * least;
}

// Covers `values` closely, on a log scale if they span `logRatio`.
export function fittedAxis(values, unit, logRatio = 10) {
    if (spans(values, logRatio)) return logAxis(values, unit);
    const [least, greatest] = extent(values);
    const margin = 0.07 * (greatest - least || greatest || 1);
    return linearAxis(Math.max(0, least - margin), greatest + margin, unit);
}

// A function from an axis' values to the coordinates from `start` to `end`.
export function projection({ min, max, log }, start, end) {
    const warp = log ? Math.log : Number;
    return (value) => start + (end - start) * (warp(value) - warp(min)) / (warp(max) - warp(min));
}

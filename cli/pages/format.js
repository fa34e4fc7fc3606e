// Numbers as text. A missing one is a dash.

const PREFIXES = ['f', 'p', 'n', 'µ', 'm', '', 'k', 'M', 'G', 'T', 'P', 'E'];
const BINARY_UNITS = ['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'];
const GROUPED = new Intl.NumberFormat('en-US', { maximumFractionDigits: 12 });

export function clamp(value, least, most) {
    return Math.max(least, Math.min(most, value));
}

export function sum(items, value) {
    return items.reduce((total, item) => total + (value(item) ?? 0), 0);
}

// The least and the greatest of a list, which may be too long to spread into Math.min.
export function extent(values) {
    return values.reduce(
        ([least, most], value) => [Math.min(least, value), Math.max(most, value)],
        [Infinity, -Infinity],
    );
}

export function count(value) {
    return Number.isFinite(value) ? GROUPED.format(value) : '–';
}

export function plural(number, noun) {
    return `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
}

// Whole digits are never rounded away.
function rounded(value, digits) {
    return count(value >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

// The unit 'B' takes binary prefixes, and '%' is for a share. A count takes one only if it is long.
export function quantity(value, unit, digits = 3) {
    if (!Number.isFinite(value)) return '–';
    if (unit === '%') {
        return value > 0 && value < 1e-4 ? '<0.01%' : `${rounded(100 * value, digits)}%`;
    }
    if (unit === 'mm²' || (['', 'cycles'].includes(unit) && value < 1000 * 10 ** digits)) {
        return `${rounded(value, digits)} ${unit}`.trim();
    }
    if (unit === 'B') {
        const power = clamp(Math.floor(Math.log2(value) / 10), 0, BINARY_UNITS.length - 1);
        return `${rounded(value / 1024 ** power, digits)} ${BINARY_UNITS[power]}`;
    }
    const size = Number(value.toPrecision(digits));
    const power = size ? clamp(Math.floor(Math.log10(size) / 3), -5, 6) : 0;
    return `${rounded(size / 1000 ** power, digits)} ${PREFIXES[power + 5]}${unit}`;
}

export function percent(share) {
    if (share > 0 && share < 0.0005) return '<0.1%';
    return Number.isFinite(share) ? `${(100 * share).toFixed(1)}%` : '–';
}

export function bytes(value) {
    return quantity(value, 'B');
}

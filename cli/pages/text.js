// Text in a chart: measuring it, and fitting it to its room.
import { plain, svg } from './dom.js';
import { INK } from './palette.js';

// These three have the same widths, so a saved chart is laid out alike everywhere.
export const FONT = 'Helvetica, Arial, "Liberation Sans", sans-serif';
export const FONT_SIZE = 12;
export const LINE = 16;

const ruler = document.createElement('canvas').getContext('2d');
ruler.font = `${FONT_SIZE}px ${FONT}`;

export function textWidth(text) {
    return ruler.measureText(plain(text)).width;
}

export function widest(texts) {
    return Math.max(0, ...texts.map(textWidth));
}

// Cuts the start off, since the names of nodes differ at their ends.
export function shorten(text, width) {
    if (textWidth(text) <= width) return text;
    const kept = [...text].slice(-Math.ceil(width / 3));
    while (kept.length && textWidth(`…${kept.join('')}`) > width) kept.shift();
    return `…${kept.join('')}`;
}

export function wrap(text, width) {
    const lines = [];
    for (const word of text.split(' ')) {
        if (lines.length && textWidth(`${lines.at(-1)} ${word}`) <= width) {
            lines.push(`${lines.pop()} ${word}`);
        } else {
            lines.push(shorten(word, width));
        }
    }
    return lines;
}

// `y` is the middle of the line. `anchor` is start, middle or end.
export function label(x, y, text, anchor = 'start', attributes = {}) {
    return svg('text', { x, y: y + 4, 'text-anchor': anchor, fill: INK, ...attributes }, text);
}

function boxAround(x, y, width, height) {
    return {
        left: x - width / 2,
        right: x + width / 2,
        top: y - height / 2,
        bottom: y + height / 2,
    };
}

// Hands out room for labels inside `area`, so that none covers another or what was reserved.
export function labelRoom(area) {
    const taken = [];
    const meets = (a, b) =>
        a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const isInside = (box) =>
        box.left >= area.left && box.right <= area.right && box.top >= area.top &&
        box.bottom <= area.bottom;
    // Takes the box around a point, if that is free.
    const take = (x, y, width, height) => {
        const box = boxAround(x, y, width, height);
        const isFree = isInside(box) && !taken.some((other) => meets(box, other));
        if (isFree) taken.push(box);
        return isFree;
    };
    return {
        reserve: (x, y, radius) => taken.push(boxAround(x, y, 2 * radius, 2 * radius)),
        // A label at the first free one of `places`, each [left, middle], or undefined.
        place: (text, places, attributes) => {
            const width = textWidth(text);
            const found = places.find(([left, y]) => take(left + width / 2, y, width + 2, 12));
            return found && label(found[0], found[1], text, 'start', attributes);
        },
    };
}

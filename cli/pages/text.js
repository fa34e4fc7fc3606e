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

// Hands out room for labels inside `area`, so that none covers another or what was reserved.
// Boxes are {left, right, top, bottom}.
export function labelRoom(area) {
    const taken = [];
    const meets = (a, b) =>
        a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const isFree = (box) =>
        box.left >= area.left && box.right <= area.right && box.top >= area.top &&
        box.bottom <= area.bottom && !taken.some((other) => meets(box, other));
    return {
        reserve: (x, y, radius) =>
            taken.push({
                left: x - radius,
                right: x + radius,
                top: y - radius,
                bottom: y + radius,
            }),
        // Takes the first free one of `places`, each [left, middle]. Null if there is none.
        place: (text, places, attributes) => {
            const width = textWidth(text);
            const boxes = places.map(
                ([left, y]) => ({
                    left: left - 1,
                    right: left + width + 1,
                    top: y - 6,
                    bottom: y + 6,
                }),
            );
            const i = boxes.findIndex(isFree);
            if (i < 0) return null;
            taken.push(boxes[i]);
            return label(...places[i], text, 'start', attributes);
        },
    };
}

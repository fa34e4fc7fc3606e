// Makes elements. Users' names enter the page only here, and only as text.

// Escapes what XML forbids, and what would reorder the text around it.
export function plain(value) {
    const unfit = /(?![\n\t])[\p{Cc}\p{Cs}\p{Bidi_Control}\ufffe\uffff]/gu;
    return String(value).replace(unfit, (character) => {
        const hex = character.charCodeAt(0).toString(16).padStart(2, '0');
        return hex.length > 2 ? `\\u${hex.padStart(4, '0')}` : `\\x${hex}`;
    });
}

function isAbsent(value) {
    return value === null || value === undefined || value === false;
}

// Children may be nodes, text, or lists of those. Null and false are left out.
export function fill(parent, ...children) {
    const present = children.flat(Infinity).filter((child) => !isAbsent(child));
    parent.replaceChildren(...present.map((child) => child instanceof Node ? child : plain(child)));
    return parent;
}

// A function is a listener, and `style` is an object, since the page's policy bars the attribute.
function build(node, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === 'function') {
            node.addEventListener(name, value);
        } else if (name === 'style') {
            Object.assign(node.style, value);
        } else if (!isAbsent(value)) {
            node.setAttribute(name, typeof value === 'number' ? +value.toFixed(2) : plain(value));
        }
    }
    return fill(node, children);
}

export function html(tag, attributes = {}, ...children) {
    return build(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
    return build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

export function button(text, click, attributes = {}) {
    return html('button', { type: 'button', click, ...attributes }, text);
}

// `choose` is given an index into `options`.
export function menu(name, options, chosen, choose) {
    const change = (event) => choose(event.target.selectedIndex);
    const items = options.map((text, i) => html('option', { selected: i === chosen }, text));
    return html('label', {}, name, html('select', { 'aria-label': name, change }, items));
}

// A list of [name, value] pairs, without those that have no value.
export function facts(pairs, id = null) {
    const fact = ([name, value]) => html('div', {}, html('dt', {}, name), html('dd', {}, value));
    return html(
        'dl',
        id ? { id } : { class: 'facts' },
        pairs.filter((pair) => !isAbsent(pair[1])).map(fact),
    );
}

export function note(text) {
    return html('p', { class: 'note' }, text);
}

// A titled box, which takes `span` of the page's twelve columns.
export function panel({ id, title, span = 12, tools = [] }, ...children) {
    const head = html('header', {}, html('h2', {}, title), html('div', { class: 'tools' }, tools));
    return html('section', { id, class: `panel span-${span}` }, head, children);
}

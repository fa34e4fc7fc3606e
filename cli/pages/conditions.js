// The conditions of a page's figures. They are [name, value] pairs, and a null value is left out.
import { facts, html, plain } from './dom.js';

const MOST_IN_BRIEF = 3;

export function briefList(items) {
    const rest = items.length - MOST_IN_BRIEF;
    return items.slice(0, MOST_IN_BRIEF).join('; ') + (rest > 0 ? `; and ${rest} more` : '');
}

// The sentence at the foot of a saved chart.
export function caption(conditions) {
    const stated = conditions.filter(([, value]) => value !== null);
    return ['Simulated by Kiln', ...stated.map(([name, value]) => `${name}: ${value}`)].join(' · ');
}

// The top of a page.
export function masthead(kind, title, conditions) {
    document.title = plain(`${title}: Kiln ${kind}`);
    return html(
        'header',
        { class: 'span-12 masthead' },
        html('p', { class: 'kind' }, `Kiln ${kind} · every figure is simulated`),
        html('h1', {}, title),
        facts(conditions, 'conditions'),
    );
}

// Sentences that qualify the figures, or null if there are none. A long list starts closed.
export function caveats(title, sentences) {
    if (!sentences.length) return null;
    const items = sentences.map((sentence) => html('li', {}, sentence));
    return html(
        'details',
        { class: 'span-12 caveats', open: sentences.length <= 4 },
        html('summary', {}, `${title} (${sentences.length})`),
        html('ul', {}, items),
    );
}

// All the assumptions, if their brief list leaves some out.
export function moreAssumptions(assumptions) {
    return assumptions.length > MOST_IN_BRIEF && caveats('Assumptions', assumptions);
}

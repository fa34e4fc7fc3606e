// A table that sorts and filters all its rows, and puts only a page of them in the document.
import { button, fill, html, panel } from './dom.js';
import { count, plural } from './format.js';

function isMissing(value) {
    return value === null || value === undefined || Number.isNaN(value);
}

const COLLATOR = new Intl.Collator('en', { numeric: true });

// Rows without a value come last either way.
function sortedBy(rows, column, descending) {
    const keyed = rows.map((row) => [column.value(row), row]);
    const sign = descending ? -1 : 1;
    const compare = column.isText ? COLLATOR.compare : (a, b) => a - b;
    const present = keyed.filter(([key]) => !isMissing(key));
    present.sort((a, b) => sign * compare(a[0], b[0]));
    return [...present, ...keyed.filter(([key]) => isMissing(key))].map((pair) => pair[1]);
}

function cellClass(column) {
    return column.class ?? (column.isText ? 'text' : 'number');
}

// `spec` is that of a panel, with:
//   rows, noun    the rows, and what one is called
//   columns       each {title, value(row)}, and perhaps `isText`, `show(value, row)`,
//   `total(rows)`,
//                 `help`, `class`, and `opens` on the one that opens a row
//   sort          {title, descending}, the order at the start
//   search(row)   the text that the filter looks in; without it there is no filter
//   detail(row)   what an open row shows
//   foot          what stands under the table
export class Table {
    constructor(spec) {
        this.spec = spec;
        this.columns = spec.columns.filter(Boolean);
        this.pageSize = spec.pageSize ?? 50;
        this.page = 0;
        this.details = new Map();
        this.filter = html('input', {
            type: 'search',
            placeholder: 'Filter',
            'aria-label': `Filter the ${spec.noun}s`,
            input: () => this.select(),
        });
        this.body = html('tbody');
        this.totals = html('tfoot');
        this.headings = this.columns.map((column) => this.heading(column));
        const table = html(
            'table',
            {},
            html('thead', {}, html('tr', {}, this.headings)),
            this.body,
            this.totals,
        );
        this.panel = panel(
            { ...spec, tools: [spec.search && this.filter, this.pager()] },
            html('div', { class: 'scroller' }, table),
            spec.foot,
        );
        this.sort(
            this.columns.find((column) => column.title === spec.sort.title),
            spec.sort.descending,
        );
    }

    heading(column) {
        const click = () =>
            this.sort(column, column === this.sortColumn ? !this.descending : !column.isText);
        return html(
            'th',
            { scope: 'col', class: cellClass(column), title: column.help },
            button(column.title, click),
        );
    }

    pager() {
        this.status = html('span', { role: 'status' });
        this.previous = button('‹', () => this.show(this.page - 1), {
            'aria-label': 'Previous page',
        });
        this.next = button('›', () => this.show(this.page + 1), { 'aria-label': 'Next page' });
        return [this.status, this.previous, this.next];
    }

    sort(column, descending) {
        this.sortColumn = column;
        this.descending = descending;
        const order = descending ? 'descending' : 'ascending';
        this.headings.forEach((heading, i) =>
            heading.setAttribute(
                'aria-sort',
                this.columns[i] === column ? order : 'none',
            )
        );
        this.sorted = sortedBy(this.spec.rows, column, descending);
        this.select();
    }

    replaceRows(rows) {
        this.spec.rows = rows;
        this.sort(this.sortColumn, this.descending);
    }

    // A row passes if it has every word of the filter.
    select() {
        const words = this.filter.value.toLowerCase().split(/\s+/).filter(Boolean);
        const passes = (row) => {
            const text = this.spec.search(row).toLowerCase();
            return words.every((word) => text.includes(word));
        };
        this.selected = words.length ? this.sorted.filter(passes) : this.sorted;
        const total = (column) =>
            html('td', { class: cellClass(column) }, column.total?.(this.selected));
        if (this.columns.some((column) => column.total)) {
            fill(this.totals, html('tr', {}, this.columns.map(total)));
        }
        this.show(0);
    }

    show(page) {
        const all = this.selected.length;
        const first = page * this.pageSize;
        const rows = this.selected.slice(first, first + this.pageSize);
        const end = first + rows.length;
        const range = rows.length < all ? `${count(first + 1)}–${count(end)} of ` : '';
        this.page = page;
        this.lines = new Map(rows.map((row) => [row, this.line(row)]));
        fill(this.body, rows.map((row) => [this.lines.get(row), this.details.get(row)]));
        fill(this.status, range + plural(all, this.spec.noun));
        this.previous.hidden = this.next.hidden = rows.length === all;
        this.previous.disabled = first === 0;
        this.next.disabled = end === all;
    }

    line(row) {
        const cells = this.columns.map((column) => {
            const value = column.value(row);
            let content = column.show ? column.show(value, row) : value;
            if (column.opens) {
                const attributes = { class: 'opener', 'aria-expanded': `${this.details.has(row)}` };
                content = button(content, () => this.toggle(row), attributes);
            }
            return html('td', { class: cellClass(column) }, content);
        });
        return html('tr', { class: 'row' }, cells);
    }

    toggle(row) {
        const line = this.lines.get(row);
        const detail = this.details.get(row);
        if (detail) {
            detail.remove();
            this.details.delete(row);
        } else {
            const cell = html('td', { colspan: this.columns.length }, this.spec.detail(row));
            this.details.set(row, html('tr', { class: 'detail' }, cell));
            line.after(this.details.get(row));
        }
        line.querySelector('.opener').setAttribute('aria-expanded', !detail);
    }

    // Turns to a row, opens it and goes there.
    reveal(row) {
        if (!this.selected.includes(row)) {
            this.filter.value = '';
            this.select();
        }
        this.show(Math.floor(this.selected.indexOf(row) / this.pageSize));
        if (!this.details.has(row)) this.toggle(row);
        this.lines.get(row).querySelector('.opener').focus({ preventScroll: true });
        this.lines.get(row).scrollIntoView({ block: 'start' });
    }
}

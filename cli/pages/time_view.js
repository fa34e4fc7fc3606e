// The range of cycles that the charts over time show, and what those charts share. They gather
// their data into a column for each pixel, so their size does not grow with the program's.
import { button, svg } from './dom.js';
import { clamp } from './format.js';
import { box, through, xAxis } from './marks.js';
import { BLUE } from './palette.js';
import { linearAxis, projection } from './scale.js';
import { explained, pointerIn } from './tooltip.js';

const FEWEST_CYCLES = 8;
const LEAST_DRAG = 5;

export class TimeView {
    constructor(cycles) {
        this.labelWidth = 0; // what the charts leave at their left for the names of tracks
        this.cycles = Math.max(cycles, 1);
        this.start = 0;
        this.end = this.cycles;
        this.charts = [];
    }

    show(start, length) {
        const kept = Math.min(Math.max(length, FEWEST_CYCLES), this.cycles);
        this.start = clamp(start, 0, this.cycles - kept);
        this.end = this.start + kept;
        this.redraw();
    }

    redraw() {
        this.charts.forEach((chart) => chart.redraw());
    }

    buttons() {
        const move = (shift, factor) => () => {
            const length = this.end - this.start;
            this.show(this.start + shift * length, factor * length);
        };
        return [
            button('‹', move(-0.5, 1), { 'aria-label': 'Earlier' }),
            button('›', move(0.5, 1), { 'aria-label': 'Later' }),
            button('Zoom in', move(0.25, 0.5)),
            button('Zoom out', move(-0.5, 2)),
            button('Reset', () => this.show(0, this.cycles)),
        ];
    }
}

// A view as it lies across a chart of some width.
export class TimeFrame {
    constructor(view, width) {
        this.view = view;
        this.width = width;
        this.left = Math.ceil(Math.max(64, Math.min(view.labelWidth + 10, 0.36 * width)));
        this.right = width - 8;
        this.columns = Math.floor(this.right - this.left);
        this.cyclesPerColumn = (view.end - view.start) / this.columns;
        const axis = linearAxis(view.start, view.end, '', Math.max(3, width / 130), 1);
        this.axis = { ...axis, title: 'Cycle' };
    }

    drawAxis(top, bottom, grid) {
        const { axis, left, right, width } = this;
        return xAxis(
            axis,
            projection(axis, left, right),
            { left, right, top, bottom },
            width,
            grid,
        );
    }

    // Calls `visit(column, share)` with the share of each column that a span of cycles covers.
    cover(start, end, visit) {
        const from = Math.max(0, (start - this.view.start) / this.cyclesPerColumn);
        const to = Math.min(this.columns, (end - this.view.start) / this.cyclesPerColumn);
        for (let column = Math.floor(from); column < to; column++) {
            visit(column, Math.min(to, column + 1) - Math.max(from, column));
        }
    }

    // For each column, the heaviest of `spans` in it, or undefined. They have `start` and `end`.
    heaviest(spans, weigh = (_, share) => share) {
        const best = Array(this.columns).fill();
        const weights = new Float64Array(this.columns);
        for (const span of spans) {
            this.cover(span.start, span.end, (column, share) => {
                const weight = weigh(span, share);
                if (weight > weights[column]) [best[column], weights[column]] = [span, weight];
            });
        }
        return best;
    }

    // The runs of equal `values`, one for each column, as {x, width, value}.
    runs(values) {
        const runs = [];
        values.forEach((value, column) => {
            if (column && value === values[column - 1]) {
                runs.at(-1).width++;
            } else {
                runs.push({ x: this.left + column, width: 1, value });
            }
        });
        return runs;
    }

    // Fills each column from `bottom` up to its height.
    area(heights, bottom, fill, attributes = {}) {
        const runs = this.runs(Array.from(heights, (height) => Math.round(height * 4) / 4));
        const outline = runs.flatMap((
            { x, width, value },
        ) => [[x, bottom - value], [x + width, bottom - value]]);
        const d = `${through([[this.left, bottom], ...outline, [this.right, bottom]])}Z`;
        return svg('path', { d, fill, ...attributes });
    }

    // A clear sheet over the plot. Dragging across it zooms, and `explain(column, y)` gives its
    // tips.
    sheet(top, bottom, explain) {
        const band = box(0, top, 0, bottom - top, BLUE, {
            'fill-opacity': 0.2,
            'pointer-events': 'none',
        });
        const columnAt = (x) => clamp(Math.floor(x - this.left), 0, this.columns - 1);
        let anchor = null;
        const dragged = (event) => {
            const column = columnAt(pointerIn(event.target, event).x);
            return [Math.min(anchor, column), Math.abs(column - anchor) + 1];
        };
        const sheet = box(this.left, top, this.columns, bottom - top, 'none', {
            class: 'zoomable',
            'pointer-events': 'all',
            pointerdown: (event) => {
                anchor = columnAt(pointerIn(sheet, event).x);
                sheet.setPointerCapture(event.pointerId);
            },
            pointermove: (event) => {
                const [first, length] = anchor === null ? [0, 0] : dragged(event);
                band.setAttribute('x', this.left + first);
                band.setAttribute('width', length);
            },
            pointercancel: () => anchor = null,
            pointerup: (event) => {
                const [first, length] = anchor === null ? [0, 0] : dragged(event);
                anchor = null;
                if (length > LEAST_DRAG) {
                    this.view.show(
                        this.view.start + first * this.cyclesPerColumn,
                        length * this.cyclesPerColumn,
                    );
                }
            },
        });
        return [band, explained(sheet, (x, y) => explain(columnAt(x), y))];
    }
}

// From each kernel's first work to its last.
export function kernelSpans(kernels) {
    return kernels.filter((kernel) => kernel.start_cycle !== null)
        .map((kernel) => ({ kernel, start: kernel.start_cycle, end: kernel.end_cycle }));
}

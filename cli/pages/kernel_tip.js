// What a chart says about a kernel under the pointer.
import { count, percent, plural, quantity } from './format.js';

// `more` are further facts, and `others` is how many kernels the mark hides.
export function kernelTip(profile, kernel, more = [], others = 0) {
    return {
        title: `${kernel.index}: ${kernel.name}`,
        facts: [
            ['Cycles', `${count(kernel.cycles)} (${percent(kernel.cycles / profile.cycles)})`],
            ['Bound', kernel.bound],
            ['Energy', quantity(kernel.energy_joules, 'J')],
            ...more,
        ],
        note: others > 0 && `And ${plural(others, 'other kernel')} at this place.`,
        open: () => profile.open(kernel),
    };
}

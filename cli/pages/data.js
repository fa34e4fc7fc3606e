// Reads what cli/page_data.h has put in the page.

function embedded(id) {
    return JSON.parse(document.getElementById(id).textContent);
}

function inflate(base64) {
    const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'));
    return new Response(stream).json();
}

function unpack({ strings, shapes, root }) {
    const expand = (value) => {
        if (typeof value === 'string') return strings[value];
        if (value === null || typeof value !== 'object') return value;
        if (Array.isArray(value)) return value.map(expand);
        const [[shape, members]] = Object.entries(value);
        return Object.fromEntries(shapes[shape].map((key, i) => [key, expand(members[i])]));
    };
    return expand(root);
}

// Calls `draw` with the page's data: at once, unless there is so much that it is deflated.
export async function withData(draw) {
    const packed = embedded('data');
    draw(unpack(typeof packed === 'string' ? await inflate(packed) : packed));
}

// `has(kernel)` is false for a listing that did not fit in the page. `load(kernel)` promises one
// that did.
export function openListings() {
    const { chunks, chunk_of: chunkOf } = embedded('listings');
    let last = { index: -1 };
    return {
        leftOut: chunkOf.filter((index) => index < 0).length,
        has: (kernel) => chunkOf[kernel] >= 0,
        load: async (kernel) => {
            const index = chunkOf[kernel];
            if (last.index !== index) last = { index, listings: inflate(chunks[index]) };
            return (await last.listings)[kernel];
        },
    };
}

// Reads what cli/page_data.h has put in the page.

function embedded(id) {
    return JSON.parse(document.getElementById(id).textContent);
}

function inflate(base64) {
    const bytes = Uint8Array.from(atob(base64), character => character.charCodeAt(0));
    const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream('deflate'));
    return new Response(stream).json();
}

function unpack({strings, shapes, root}) {
    const expand = value => {
        if (typeof value === 'string')
            return strings[value];
        if (value === null || typeof value !== 'object')
            return value;
        if (Array.isArray(value))
            return value.map(expand);
        const [[shape, members]] = Object.entries(value);
        return Object.fromEntries(shapes[shape].map((key, i) => [key, expand(members[i])]));
    };
    return expand(root);
}

// Calls `draw` with the page's data: as the document ends, unless there is so much that it is
// deflated.
export function withData(draw) {
    document.addEventListener('DOMContentLoaded', async () => {
        const packed = embedded('data');
        draw(unpack(typeof packed === 'string' ? await inflate(packed) : packed));
    });
}

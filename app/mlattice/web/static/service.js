// Asks the service, and turns every way of failing into a sentence for people.

// A header holds bytes. These are UTF-8, as curl sends them.
export const asHeader = (text) => String.fromCharCode(...new TextEncoder().encode(text.trim()));

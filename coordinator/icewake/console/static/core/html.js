// Whatever goes into a template is text or an attribute's value, and is never parsed as markup.
import htm from "htm";
import { h } from "preact";

export const html = htm.bind(h);

// The API's reference, drawn from its OpenAPI document.
import { get } from "../js/api.js";
import { h, live } from "../js/dom.js";
import { badge, card, heading, table } from "../js/parts.js";

const nameOf = (schema) => schema.$ref.split("/").at(-1);

function typeOf(schema = {}) {
  if (schema.$ref) return nameOf(schema);
  if (schema.anyOf) return schema.anyOf.map(typeOf).join(" or ");
  if (schema.enum) return schema.enum.join(" | ");
  return schema.items ? `list of ${typeOf(schema.items)}` : (schema.type ?? "any");
}

function operation([path, method, details], schemas) {
  const fieldsOf = (content, place) => {
    if (!content) return [];
    const schema = content["application/json"]?.schema;
    if (!schema?.$ref) return [{ name: "", in: place, schema: schema ?? { type: "the file's bytes" } }];
    return Object.entries(schemas[nameOf(schema)].properties).map(([name, field]) => ({
      name,
      in: place,
      schema: field,
    }));
  };
  const rows = [
    ...(details.parameters ?? []),
    ...fieldsOf(details.requestBody?.content, "body"),
    ...fieldsOf(Object.values(details.responses)[0].content, "answer"),
  ];
  const columns = {
    In: (row) => row.in,
    Name: (row) => h("code", row.name),
    Type: (row) => typeOf(row.schema),
    Note: (row) => row.schema.description,
  };
  return h(
    "details",
    h("summary", badge(method.toUpperCase()), " ", h("code", path), " ", h("small", details.summary)),
    h("p", details.description),
    table(columns, rows, "It takes and gives nothing."),
  );
}

export function referencePage() {
  const view = live(
    () => get("/openapi.json"),
    ({ info, paths, components }) => {
      const operations = Object.entries(paths).flatMap(([path, methods]) =>
        Object.entries(methods).map((entry) => [path, ...entry]),
      );
      const tagOf = ([, , details]) => details.tags[0];
      const section = (tag) =>
        card(
          tag,
          null,
          operations.filter((each) => tagOf(each) === tag).map((each) => operation(each, components.schemas)),
        );
      return [h("p", info.description), [...new Set(operations.map(tagOf))].map(section)];
    },
  );
  return [heading("HTTP API", h("a.button", { href: "api/openapi.json" }, "OpenAPI document")), view];
}

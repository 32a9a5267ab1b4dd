// Starts Swagger UI on the service that this page came from, under whatever path prefix that has.
import { asHeader } from "./service.js";

const root = document.getElementById("docs");
try {
  const spec = await (await fetch("openapi.json")).json();
  SwaggerUIBundle({
    domNode: root,
    spec: { ...spec, servers: [{ url: new URL(".", location.href).href.slice(0, -1) }] },
    deepLinking: true,
    tryItOutEnabled: true,
    validatorUrl: null,
    showMutatedRequest: false, // so that the curl command shows the key as it was typed
    requestInterceptor(request) {
      const headers = Object.entries(request.headers).map(([name, value]) => [name, asHeader(value)]);
      return { ...request, headers: Object.fromEntries(headers) };
    },
  });
} catch {
  root.textContent = "The service did not send its description. Reload the page to try again.";
}

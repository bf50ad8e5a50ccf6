// Explores the tool runner of npm's `openai`, as explore.py does for the Python frameworks.
const { OpenAI } = require("openai");

const [baseURL, , how] = process.argv.slice(2);
const client = new OpenAI({ baseURL });
const parameters = { type: "object", properties: { city: { type: "string" } } };
const weather = { name: "get_weather", parameters, parse: JSON.parse, function: () => "rain" };
const options = { model: "gpt-5", stream: how === "stream", tools: [{ type: "function", function: weather }] };
const control = async (route, body) =>
  (await fetch(`${baseURL}/mock/${route}`, { method: "POST", body: JSON.stringify(body) })).json();

async function talk(onError) {
  let messages = [];
  for (const content of ["Rain?", "And now?", "And tomorrow?"]) {
    const runner = client.chat.completions.runTools({ ...options, messages: [...messages, { role: "user", content }] });
    await runner.done().then(() => (messages = runner.messages), onError);
  }
}

(async () => {
  await talk();
  let state = await control("explore", { runs: 25 });
  while (state.again) {
    await talk(() => {});
    state = await control("next", {});
  }
  console.log(state.failure ?? "nothing");
})();

const { OpenAI } = require("openai");

const [BASE_URL, , how] = process.argv.slice(2);
const client = new OpenAI({ baseURL: BASE_URL });
const getWeather = {
  name: "get_weather",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
  parse: JSON.parse,
  function: ({ city }) => (console.log("tool ran"), `It is raining in ${city}.`),
};

client.chat.completions
  .runTools({
    model: "gpt-4o",
    stream: how === "stream",
    messages: [{ role: "user", content: "Is it raining in Oslo?" }],
    tools: [{ type: "function", function: getWeather }],
  })
  .finalContent()
  .then(console.log);
